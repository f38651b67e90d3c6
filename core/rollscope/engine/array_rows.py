"""Rows that are one array simulator."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.utils import seeding

from rollscope.engine.env_rows import Ending, Transition, no_masks, no_reading
from rollscope.envs.batch import Simulations
from rollscope.episode import Array
from rollscope.policies.protocol import RunningEnv


class ArrayRows:
    def __init__(self, batch: Simulations, name: str, time_limit: int | None) -> None:
        self.action_space: Space[Any] = batch.action_space
        self._batch = batch
        self._name = name
        self._time_limit = time_limit or np.inf
        self._elapsed = np.zeros(batch.count, dtype=int)
        self._success = np.zeros(batch.count, dtype=bool)
        self._observations: Array | None = None

    def reset(self, row: int, seed: int) -> None:
        self._batch.reset(row, seeding.np_random(seed)[0])
        self._elapsed[row], self._observations = 0, None

    def observe(self) -> Array:
        if self._observations is None:
            self._observations = self._batch.observe()
        return self._observations

    def state(self) -> dict[str, Array]:
        flat = self.observe().reshape(self._batch.count, -1)
        state = {"observations": flat.astype(np.float32, copy=False)}
        if (get_poses := getattr(self._batch, "get_poses", None)) is not None:
            state["poses"] = get_poses().astype(np.float32)
        return state

    def legal_actions(self, row: int) -> Array:
        raise no_masks(self._name)

    def running(self, row: int) -> RunningEnv:
        raise no_reading(self._name)

    def step(self, actions: Array, active: Array) -> Transition:
        rewards, terminated, success = self._batch.step(actions, active)
        self._elapsed += active
        self._success, self._observations = np.where(active, success, self._success), None
        signals: dict[str, Array] = getattr(self._batch, "get_signals", dict)()
        return Transition(rewards, terminated, self._elapsed >= self._time_limit, signals)

    def end(self, row: int) -> Ending:
        return Ending(bool(self._success[row]) if getattr(self._batch, "has_success", True) else None)

    def close(self) -> None:
        """Arrays hold nothing that needs releasing."""
