"""Each agent drives to its own exit of a narrow crossing."""

import numpy as np

from rollscope.envs.teams.canvas import WALL, Canvas, agent_colour
from rollscope.envs.teams.options import IntersectionOptions
from rollscope.envs.teams.particles import Particles, Pose, appended
from rollscope.envs.teams.physics import ARENA, Box, stop_at
from rollscope.episode import Array

_BLOCKS = (Box(-1, 0.1, -0.1, 1), Box(0.1, 0.1, 1, 1), Box(-1, -1, -0.1, -0.1), Box(0.1, -1, 1, -0.1))
_ROADS = (Box(-1, -0.04, 1, 0.04), Box(-0.04, -1, 0.04, 1))
# Top, bottom, left, right, and the bystander's lack of one.
_EXITS = np.array([1j, -1j, -1, 1, 0])
_NO_EXIT = 4
_SPEED, _CRASH = 1.5, 10.0
# Agents with the same exit have to queue.
_ARRIVED = 0.3
_ARROW = np.array([0.04, -0.04 + 0.04j, -0.04 - 0.04j])


class Intersection(Particles[IntersectionOptions]):
    """`marks` has each agent's exit."""

    goal = "Drive each agent to its own exit of a narrow crossing without colliding."
    succeeds = "every agent ends within 0.3 of its exit, touching no other"
    has_dense_term = False

    def __init__(self, count: int, options: IntersectionOptions) -> None:
        super().__init__(count, options, options.n_agents, marks=options.n_agents)

    def _prepare(self) -> None:
        self.accel = self.top_speeds[:] = _SPEED

    def _place(self, row: int, rng: np.random.Generator) -> None:
        self.positions[row] = [
            _ROADS[road].draw_points(rng, 1)[0] for road in rng.integers(2, size=self.size)
        ]
        self.marks[row] = rng.integers(_NO_EXIT, size=self.size)
        if self.options.by_stander:
            self.marks[row, 0] = _NO_EXIT

    def _move_to(self, wanted: Array) -> None:
        wanted = ARENA.clip(wanted)
        for block in _BLOCKS:
            wanted = stop_at(block, self.positions, wanted)
        self.positions[:] = wanted

    def _pay(self, active: Array) -> Array:
        exits, crashes = _EXITS[self.marks], self._collisions()
        remaining = np.abs(exits) - (self.positions * np.conj(exits)).real
        self.success[:] = ((remaining <= _ARRIVED) & (crashes == 0)).all(axis=1)
        rewards: Array = -remaining - _CRASH * crashes
        return rewards

    def observe(self) -> list[Array]:
        exits = self.marks.T[:, :, None] == np.arange(_NO_EXIT)
        return [
            view if agent == 0 and self.options.by_stander else appended(view, exits[agent])
            for agent, view in enumerate(self._views(self._to_others()))
        ]

    def draw(self, canvas: Canvas, pose: Pose) -> None:
        for block in _BLOCKS:
            canvas.block(block, WALL, 0.3)
        for agent, mark in enumerate(pose.marks):
            if mark != _NO_EXIT:
                queued = np.count_nonzero(pose.marks[:agent] == mark)
                canvas.polygon(
                    _EXITS[mark] * (0.92 + (0.17 + 0.1 * queued) * 1j + _ARROW), agent_colour(agent)
                )
