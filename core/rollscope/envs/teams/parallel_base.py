"""What our own PettingZoo parallel envs share."""

from typing import Any

import numpy as np
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv

from rollscope.episode import Array

Step = tuple[dict[str, Array], dict[str, float], dict[str, bool], dict[str, bool], dict[str, dict[str, Any]]]


class SeededParallelEnv(ParallelEnv):  # type: ignore[misc]
    """A subclass fills `observation_spaces` and `action_spaces`."""

    _rng: np.random.Generator | None = None

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def _episode_rng(self, seed: int | None) -> np.random.Generator:
        """As in Gymnasium, a reset without a seed carries on the stream of the one before."""
        if seed is not None or self._rng is None:
            self._rng = seeding.np_random(seed)[0]
        return self._rng
