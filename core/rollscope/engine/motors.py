"""Late and noisy actions: what becomes of a policy's choice on its way to the env."""

from collections import deque
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.disturbances import ACTION_STREAM
from rollscope.episode import Array
from rollscope.policies.baselines import noop_action, random_action
from rollscope.specs import Json

CHOSEN_ACTION = "chosen_action"
"""The signal that keeps the policy's choice. An episode's `actions` are what the env received."""


def is_continuous(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and space.low.dtype.kind == "f"


class FaultyMotors:
    """For one episode. The delay comes first, and plays the no-op until the first choice arrives."""

    def __init__(self, faults: Json, space: Space[Any], seed: int) -> None:
        self._space: Any = space
        self._waiting = deque([noop_action(space)] * faults.get("action_delay", 0))
        self._noise = faults.get("action_noise", 0) * np.asarray(faults.get("action_unit", 1))
        self._is_noisy = bool(self._noise.any())
        self._rng = np.random.default_rng([seed, ACTION_STREAM])

    def received(self, chosen: Array, legal: Array | None) -> Array:
        self._waiting.append(chosen)
        action, space = self._waiting.popleft(), self._space
        if not self._is_noisy:
            return action
        if is_continuous(space):
            return np.asarray(action + self._rng.normal(0, self._noise, space.shape)).clip(
                space.low, space.high
            )
        # Both are always drawn, so that a higher chance replaces the same steps and more.
        draw, other = self._rng.random(), random_action(space, self._rng, legal)
        return other if draw < self._noise else action
