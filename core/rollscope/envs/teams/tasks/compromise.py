"""Two agents on one short spring, each paid only for its own landmark."""

import numpy as np

from rollscope.envs.teams.canvas import ALARM, INK, Canvas, agent_colour
from rollscope.envs.teams.options import CompromiseOptions
from rollscope.envs.teams.particles import Particles, Pose
from rollscope.envs.teams.physics import ARENA, draw_tethered_pair, spring_forces
from rollscope.episode import Array

_LANDMARK_RADIUS = 0.1
_STIFFNESS = 10.0
_PRIZE = 10.0
_OWN_FIRST = np.array([[0, 1], [1, 0]])


class Compromise(Particles[CompromiseOptions]):
    """`marks` counts the landmarks that each agent has reached."""

    goal = "Tied together by a spring, take turns to reach each agent's own landmark."
    succeeds = "both agents have reached a landmark"
    collide = False

    def __init__(self, count: int, options: CompromiseOptions) -> None:
        super().__init__(count, options, 2, landmarks=2, marks=2)

    def _place(self, row: int, rng: np.random.Generator) -> None:
        self.positions[row] = draw_tethered_pair(rng, ARENA, self.options.line_length)
        self.landmarks[row] = ARENA.draw_points(rng, 2)

    def _forces(self, active: Array) -> Array:
        return spring_forces(self.positions, self.options.line_length, _STIFFNESS)

    def _pay(self, active: Array) -> Array:
        distances = np.abs(self.positions - self.landmarks)
        reached = distances < _LANDMARK_RADIUS
        for row, agent in np.argwhere(reached & active[:, None]):
            self.landmarks[row, agent] = ARENA.draw_points(self.rngs[row], 1)[0]
        self.marks += reached
        self.success[:] = self.marks.all(axis=1)
        rewards: Array = _PRIZE * reached - self.dense_weight * distances
        return rewards

    def observe(self) -> list[Array]:
        shown = _OWN_FIRST if self.options.show_all_landmarks else _OWN_FIRST[:, :1]
        return self._views(self.landmarks[:, shown] - self.positions[:, :, None], self._to_others())

    def draw(self, canvas: Canvas, pose: Pose) -> None:
        for agent, landmark in enumerate(pose.landmarks):
            canvas.zone(landmark, _LANDMARK_RADIUS, agent_colour(agent))
            canvas.text(landmark, f"#{pose.marks[agent] + 1}", agent_colour(agent), 15)
        taut = abs(pose.positions[0] - pose.positions[1]) > self.options.line_length
        canvas.line(pose.positions, ALARM if taut else INK, 3 if taut else 2)
