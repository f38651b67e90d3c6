"""Cover every landmark, without colliding."""

import numpy as np

from rollscope.envs.teams.canvas import LANDMARK, TARGET, Canvas, agent_colour
from rollscope.envs.teams.options import SpreadOptions
from rollscope.envs.teams.particles import DENSE_WEIGHT, Particles, Pose
from rollscope.envs.teams.physics import ARENA
from rollscope.episode import Array

_LANDMARK_RADIUS = 0.1


class Spread(Particles[SpreadOptions]):
    goal = "Cover every landmark without colliding."
    succeeds = "every landmark is covered at the end"

    def __init__(self, count: int, options: SpreadOptions) -> None:
        super().__init__(count, options, options.n_agents, landmarks=options.n_agents)

    def _prepare(self) -> None:
        self._orders = self._per_world(int, self.size, self.size)
        if self.options.small_agents:
            self.radii /= 2

    def _place(self, row: int, rng: np.random.Generator) -> None:
        self.positions[row], self.landmarks[row] = ARENA.draw_points(rng, 2 * self.size).reshape(2, -1)
        if self.options.shuffle_landmarks:
            self._orders[row] = [rng.permutation(self.size) for _ in self.agents]

    def _pay(self, active: Array) -> Array:
        nearest = np.abs(self._to(self.landmarks)).min(axis=1)
        covered = (nearest < _LANDMARK_RADIUS).sum(axis=1, keepdims=True)
        self.success[:] = covered[:, 0] == self.size
        reward: Array = covered - self._collisions().sum(axis=1, keepdims=True) / 2
        if self.options.use_dense_rewards:
            reward -= DENSE_WEIGHT * nearest.sum(axis=1, keepdims=True)
        return reward

    def observe(self) -> list[Array]:
        landmarks = self._to(self.landmarks)
        if self.options.shuffle_landmarks:
            landmarks = np.take_along_axis(landmarks, self._orders, axis=2)
        return self._views(landmarks, self._to_others())

    def draw(self, canvas: Canvas, pose: Pose) -> None:
        for index, landmark in enumerate(pose.landmarks):
            covered = bool(np.abs(pose.positions - landmark).min() < _LANDMARK_RADIUS)
            plain = TARGET if covered else LANDMARK
            colour = agent_colour(index) if self.options.color_objects else plain
            canvas.zone(landmark, _LANDMARK_RADIUS, colour, lit=covered)
