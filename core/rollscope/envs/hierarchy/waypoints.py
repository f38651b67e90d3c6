"""Touch one target after another, on an open plane."""

import numpy as np

from rollscope.envs.hierarchy.protocol import Task, TaskOutcome, lengths
from rollscope.episode import Array

_ARENA_RADIUS = 8.0
_FIXED_COURSE = 6.0 * np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]])


class Waypoints(Task):
    """+100 within `epsilon_high` of the target, which then moves; otherwise -0.1 per unit of distance.

    Targets are uniform in a disc of radius 8, or without `sample_goals` go round a diamond.
    The episode never terminates, and is a success once `targets_to_succeed` have been touched.
    """

    body_steps = 500
    bounds = (-11.0, -11.0, 11.0, 11.0)

    def __init__(
        self, count: int, *, sample_goals: bool = True, epsilon_high: float = 0.5, targets_to_succeed: int = 5
    ) -> None:
        super().__init__(count)
        self.target_radius = epsilon_high
        self._sample_goals = sample_goals
        self._targets_to_succeed = targets_to_succeed
        self._touched = np.zeros(count, dtype=int)
        self._rngs: dict[int, np.random.Generator] = {}

    def reset(self, row: int, rng: np.random.Generator) -> Array:
        self._rngs[row] = rng
        self._touched[row] = 0
        self._move_target(row)
        return rng.uniform(-1, 1, 2)

    def step(self, positions: Array, active: Array) -> TaskOutcome:
        distances = lengths(self.targets - positions)
        scored = active & (distances < self.target_radius)
        self._touched += scored
        for row in np.flatnonzero(scored).tolist():
            self._move_target(row)
        bonus, drag = 100.0 * scored, np.where(scored, 0.0, -0.1 * distances)
        self.info = {"reward_target": bonus, "reward_distance": drag, "targets": self._touched.astype(float)}
        return TaskOutcome(
            bonus + drag, scored, np.zeros_like(scored), self._touched >= self._targets_to_succeed
        )

    def _move_target(self, row: int) -> None:
        if self._sample_goals:
            area, turn = self._rngs[row].random(2)
            angle = 2 * np.pi * turn
            self.targets[row] = _ARENA_RADIUS * np.sqrt(area) * np.array([np.cos(angle), np.sin(angle)])
        else:
            self.targets[row] = _FIXED_COURSE[self._touched[row] % len(_FIXED_COURSE)]
