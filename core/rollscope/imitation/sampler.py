"""Training envs that step side by side. Their rewards are thrown away, so AIRL cannot see them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.engine.probe import make_training_env
from rollscope.episode import Array
from rollscope.errors import EpisodeError, describe_error
from rollscope.imitation.batches import RolloutBatch
from rollscope.specs import EnvSpec

# Far above the seeds that evaluations start from.
_FIRST_SEED = 2**30


class Sampler:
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
