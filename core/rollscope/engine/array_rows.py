"""Rows of a simulator that steps all of its copies at once, as arrays."""

import numpy as np
from gymnasium.utils import seeding

from rollscope.engine.env_rows import Ending, EnvRows, Transition
from rollscope.envs.batch import Simulations
from rollscope.episode import Array


class ArrayRows(EnvRows):
    def __init__(self, batch: Simulations, name: str, time_limit: int | None) -> None:
        self.name, self.action_space = name, batch.action_space
        self._batch = batch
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
