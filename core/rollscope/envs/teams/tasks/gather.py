"""Crowd into one landmark, without colliding."""

import numpy as np

from rollscope.envs.teams.canvas import LANDMARK, TARGET, Canvas
from rollscope.envs.teams.options import GatherOptions
from rollscope.envs.teams.particles import Particles, Pose
from rollscope.envs.teams.physics import ARENA
from rollscope.episode import Array

_LANDMARK_RADIUS = 0.15


class Gather(Particles[GatherOptions]):
    goal = "Crowd into one landmark without colliding."
    succeeds = "every agent is inside at the end"

    def __init__(self, count: int, options: GatherOptions) -> None:
        super().__init__(count, options, options.n_agents, landmarks=1)

    def _place(self, row: int, rng: np.random.Generator) -> None:
        self.positions[row], self.landmarks[row] = np.split(ARENA.draw_points(rng, self.size + 1), [-1])

    def _pay(self, active: Array) -> Array:
        distances = np.abs(self.positions - self.landmarks)
        inside = distances < _LANDMARK_RADIUS
        self.success[:] = inside.all(axis=1)
        terms = inside - self._collisions() / 2 - self.dense_weight * distances
        reward: Array = terms.sum(axis=1, keepdims=True)
        return reward

    def observe(self) -> list[Array]:
        return self._views(self._to(self.landmarks), self._to_others())

    def draw(self, canvas: Canvas, pose: Pose) -> None:
        inside = np.abs(pose.positions - pose.landmarks) < _LANDMARK_RADIUS
        canvas.zone(
            pose.landmarks[0], _LANDMARK_RADIUS, TARGET if inside.any() else LANDMARK, lit=inside.all()
        )
