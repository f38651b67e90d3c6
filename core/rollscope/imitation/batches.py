"""What several envs do side by side, as [time, env] arrays, and the advantages computed from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from rollscope.episode import Array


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
