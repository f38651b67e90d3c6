"""One agent knows which side pays. The other can only find out by watching it."""

import numpy as np

from rollscope.envs.teams.canvas import ALARM, LANDMARK, TARGET, WALL, Canvas
from rollscope.envs.teams.options import ImitationOptions
from rollscope.envs.teams.particles import Particles, Pose, appended
from rollscope.envs.teams.physics import AGENT_RADIUS, Box, stop_at
from rollscope.episode import Array

# The imitator comes first, as it does in published model files.
_STARTS = np.array([0.75j, -0.25j])
_LANDMARKS = _STARTS[:, None] + np.array([-0.725, 0.725])
_LANDMARK_RADIUS, _PRIZE = 0.2, 0.1
_CORRIDOR, _YARD = Box(-1, 0.75, 1, 0.75), Box(-1, -1, 1, 0.45)
_CORRIDOR_WALLS = (Box(-1, 0.8, 1, 1), Box(-1, 0.5, 1, 0.7))
_BLOCKS = (Box(-0.45, -0.6, -0.05, 0.1), Box(0.05, -0.6, 0.45, 0.1))
# By active side: left closes the channel's lower end, and right its upper end.
_PLUGS = (Box(-0.05, -0.6, 0.05, -0.3), Box(-0.05, -0.2, 0.05, 0.1))
_TRAP = Box(-0.1, 0.7, 0.1, 0.8)


class Imitation(Particles[ImitationOptions]):
    """`marks` has the active side (0 is left), and whether the trap has closed."""

    goal = "Only the demonstrator sees which side pays. The imitator has to read that from its moves."
    succeeds = "both agents end in their landmark on the active side"
    collide = False

    def __init__(self, count: int, options: ImitationOptions) -> None:
        super().__init__(count, options, ("imitator", "demonstrator"), marks=2)

    def _place(self, row: int, rng: np.random.Generator) -> None:
        self.positions[row], self.marks[row, 0] = _STARTS, rng.integers(2)

    def _move_to(self, wanted: Array) -> None:
        (imitator, demonstrator), (side, trapped) = self.positions.T, self.marks.T
        along, around = _CORRIDOR.clip(wanted[:, 0]), _YARD.clip(wanted[:, 1])
        for block in _BLOCKS:
            around = stop_at(block, demonstrator, around)
        if self.options.staged:
            around = np.choose(side, [stop_at(plug, demonstrator, around) for plug in _PLUGS])
        imitator[:], demonstrator[:] = np.where(trapped, stop_at(_TRAP, imitator, along), along), around
        if self.options.set_trap:
            trapped |= np.abs(imitator.real) > _TRAP.right + AGENT_RADIUS

    def _pay(self, active: Array) -> Array:
        offsets = _LANDMARKS.T[self.marks[:, 0]] - self.positions
        inside = np.abs(offsets) < _LANDMARK_RADIUS
        self.success[:] = inside.all(axis=1)
        rewards: Array = _PRIZE * inside - self.dense_weight * np.abs(offsets.real)
        return rewards

    def observe(self) -> list[Array]:
        imitator, demonstrator = self._views(_LANDMARKS - self.positions[:, :, None])
        return [
            appended(imitator, demonstrator[:, 2:4]),
            appended(demonstrator, self.marks[:, :1] == np.arange(2)),
        ]

    def draw(self, canvas: Canvas, pose: Pose) -> None:
        side, trapped = pose.marks
        for wall in (*_CORRIDOR_WALLS, *_BLOCKS, *([_PLUGS[side]] if self.options.staged else [])):
            canvas.block(wall, WALL, 0.3)
        for position, (paying, idle) in zip(pose.positions, _LANDMARKS[:, [side, 1 - side]], strict=True):
            canvas.zone(paying, _LANDMARK_RADIUS, TARGET, lit=abs(position - paying) < _LANDMARK_RADIUS)
            canvas.ring(idle, _LANDMARK_RADIUS, LANDMARK, 1)
        if self.options.set_trap:
            canvas.block(_TRAP, ALARM, 0.7 if trapped else 0.12)
