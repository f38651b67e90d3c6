"""Steps training envs side by side into [time, env] batches, and computes their advantages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from rollscope.engine.probe import make_training_env
from rollscope.episode import Array
from rollscope.errors import EpisodeError, describe_error
from rollscope.specs import EnvSpec


def to_training_order(values: Array) -> Array:
    """[T, E, ...] to [E * T, ...], one env's steps after another's.

    >>> to_training_order(np.array([[0, 10], [1, 11], [2, 12]])).tolist()
    [0, 1, 2, 10, 11, 12]
    """
    return values.swapaxes(0, 1).reshape(-1, *values.shape[2:])


def from_training_order(values: Array, envs: int) -> Array:
    return values.reshape(envs, -1, *values.shape[1:]).swapaxes(0, 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class RolloutBatch:
    """Every field is [time, env, ...]; in training order, and in one episode, it is [steps, ...]."""

    observations: Array
    actions: Array
    next_observations: Array
    """Where an episode ends, its own last observation and not the next episode's first."""
    negative_log_probabilities: Array
    """Of each action, under the policy that took it."""
    terminated: Array
    truncated: Array

    @classmethod
    def stacked(cls, steps: Sequence[Self]) -> Self:
        """From one entry for each time, whose fields are [env, ...]."""
        return cls._joined(steps, np.stack)

    @classmethod
    def from_episodes(cls, episodes: Sequence[Self], envs: int) -> Self:
        return cls._joined(episodes, lambda parts: from_training_order(np.concatenate(parts), envs))

    def in_training_order(self) -> Self:
        return self._each(to_training_order)

    def episodes(self) -> list[Self]:
        """Env by env. An env's first may have begun before the batch, and its last may go on after it."""
        ends = self.terminated | self.truncated
        ends[-1] = True
        stops = np.flatnonzero(to_training_order(ends)) + 1
        flat = self.in_training_order()
        return [flat.take(slice(start, stop)) for start, stop in zip([0, *stops], stops, strict=False)]

    def take(self, rows: Array | slice) -> Self:
        return self._each(lambda values: values[rows])

    def _each(self, change: Callable[[Array], Array]) -> Self:
        return type(self)(**{field.name: change(getattr(self, field.name)) for field in fields(self)})

    @classmethod
    def _joined(cls, parts: Sequence[Self], join: Callable[[list[Array]], Array]) -> Self:
        return cls(
            **{field.name: join([getattr(part, field.name) for part in parts]) for field in fields(cls)}
        )


def generalised_advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    *,
    terminated: Array,
    truncated: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """GAE (Schulman et al., 2016) over [time, ...] arrays.

    Nothing follows a termination, so its next value counts as zero. A truncated episode would have
    gone on, so it keeps the value of its last observation. Neither lets the next episode's errors in.
    """
    deltas = rewards + gamma * np.where(terminated, 0, next_values) - values
    carried = gamma * gae_lambda * ~(terminated | truncated)
    advantages = np.array(deltas, dtype=np.float64)
    for time in reversed(range(len(deltas) - 1)):
        advantages[time] += carried[time] * advantages[time + 1]
    return advantages


# Far above the seeds that evaluations start from.
_FIRST_SEED = 2**30


class Sampler:
    """The envs' rewards are thrown away, so AIRL cannot see them."""

    def __init__(
        self,
        env: EnvSpec,
        count: int,
        *,
        prepare: Callable[[Array], Array],
        max_steps: int,
        rng: np.random.Generator,
    ) -> None:
        """`prepare` turns a batch of the env's observations into the networks' inputs."""
        self._name, self._prepare, self._max_steps = env.id, prepare, max_steps
        self._envs = [make_training_env(env) for _ in range(count)]
        seeds = _FIRST_SEED + rng.choice(_FIRST_SEED, count, replace=False)
        starts = [one.reset(seed=int(seed))[0] for one, seed in zip(self._envs, seeds, strict=True)]
        self._observations = prepare(np.array(starts))
        self._elapsed = np.zeros(count, dtype=int)

    def collect(self, sample: Callable[[Array], tuple[Array, Array]], steps: int) -> RolloutBatch:
        """`sample` gives actions and their negative log-probabilities. Episodes carry on across calls."""
        return RolloutBatch.stacked([self._step(*sample(self._observations)) for _ in range(steps)])

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _step(self, actions: Array, costs: Array) -> RolloutBatch:
        try:
            outcomes = [
                env.step(self._for_env(action)) for env, action in zip(self._envs, actions, strict=True)
            ]
        except Exception as error:
            raise EpisodeError(f"{self._name} failed during training: {describe_error(error)}") from error
        seen, _, terminated, truncated, _ = zip(*outcomes, strict=True)
        self._elapsed += 1
        step = RolloutBatch(
            observations=self._observations,
            actions=actions,
            next_observations=self._prepare(np.array(seen)),
            negative_log_probabilities=costs,
            terminated=np.array(terminated, dtype=bool),
            truncated=np.logical_or(truncated, self._elapsed >= self._max_steps)
            & ~np.array(terminated, dtype=bool),
        )
        self._observations = step.next_observations.copy()
        for row in np.flatnonzero(step.terminated | step.truncated):
            self._observations[row] = self._prepare(np.array([self._envs[row].reset()[0]]))[0]
            self._elapsed[row] = 0
        return step

    def _for_env(self, action: Array) -> Any:
        space = self._envs[0].action_space
        if isinstance(space, spaces.Discrete):
            return int(action + space.start)
        return action.reshape(space.shape or ()).astype(space.dtype)
