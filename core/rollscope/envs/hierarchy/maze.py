"""Find the goal cell of a maze that is drawn as text."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from rollscope.envs.hierarchy.protocol import Task, TaskOutcome
from rollscope.episode import Array
from rollscope.errors import UsageError

U_MAZE = "G..\n##.\nS.."
CELL = 8.0
_MAX_SIDE = 40
_START_SPREAD = 2.0

Cell = tuple[int, int]
"""Cells to the right of, and above, the start."""


@dataclass(frozen=True, kw_only=True)
class MazeLayout:
    goal: Cell
    reachable: tuple[Cell, ...]
    """Nearest first, so the start is the first."""

    @classmethod
    def parse(cls, text: str) -> "MazeLayout":
        """`#` is a wall, `.` is free, `S` the start and `G` the goal. Everything outside is wall."""
        rows = text.replace("/", "\n").split()[::-1]
        marks = {(x, y): mark for y, row in enumerate(rows) for x, mark in enumerate(row)}
        if unknown := sorted(set(marks.values()) - set("#.SG")):
            raise UsageError(
                f"A maze is drawn with # . S and G, but this one has {unknown[0]!r}. Replace it."
            )
        if len({len(row) for row in rows}) > 1:
            raise UsageError("The rows of the maze differ in length. Fill the short ones with #.")
        if rows and max(len(rows), len(rows[0])) > _MAX_SIDE:
            raise UsageError(f"A maze may have at most {_MAX_SIDE} cells a side. Draw a smaller one.")
        starts, goals = ([cell for cell, mark in marks.items() if mark == wanted] for wanted in "SG")
        if len(starts) != 1 or len(goals) != 1:
            raise UsageError(
                f"A maze needs one S and one G, but this one has {len(starts)} and {len(goals)}."
            )
        left, bottom = starts[0]
        free = {(x - left, y - bottom) for (x, y), mark in marks.items() if mark != "#"}
        reachable = [(0, 0)]
        for x, y in reachable:
            beside = ((x + 1, y), (x, y + 1), (x - 1, y), (x, y - 1))
            reachable += [cell for cell in beside if cell in free and cell not in reachable]
        goal = (goals[0][0] - left, goals[0][1] - bottom)
        if goal not in reachable:
            raise UsageError("The maze has no route from S to G. Open a wall; diagonal steps do not count.")
        return cls(goal=goal, reachable=tuple(reachable))

    def walls(self) -> Array:
        """Rectangles [W, 4] that fill every other cell, and a ring around them all."""
        (left, bottom), (right, top) = np.min(self.reachable, axis=0), np.max(self.reachable, axis=0)
        spans = [(left - 1, y, right + 1, y) for y in (bottom - 1, top + 1)]
        spans += [(x, bottom, x, top) for x in (left - 1, right + 1)]
        for y in range(bottom, top + 1):
            row = [(x, y) for x in range(left, right + 1)]
            for free, group in groupby(row, key=self.reachable.__contains__):
                if not free:
                    cells = list(group)
                    spans.append((*cells[0], *cells[-1]))
        walls: Array = CELL * (np.array(spans) + np.array([-0.5, -0.5, 0.5, 0.5]))
        return walls


class Maze(Task):
    """+1000 and termination inside the goal cell. The start cell is centred on the origin.

    The body starts up to 2 from that centre on each axis. `sample_goals` draws the goal cell, and
    `sample_starts` the start cell, which is how a high level comes across so rare a reward in training.
    """

    skill_penalty = 0.005
    target_radius = CELL / 2
    square_target = True

    def __init__(
        self, count: int, *, layout: str = U_MAZE, sample_goals: bool = False, sample_starts: bool = False
    ) -> None:
        super().__init__(count)
        self._layout = MazeLayout.parse(layout)
        self._sample_goals = sample_goals
        self._sample_starts = sample_starts
        self.walls = self._layout.walls()
        centres = CELL * np.array(self._layout.reachable)
        margin = CELL / 2 + 1
        (left, bottom), (right, top) = centres.min(axis=0) - margin, centres.max(axis=0) + margin
        self.bounds = (left, bottom, right, top)

    def reset(self, row: int, rng: np.random.Generator) -> Array:
        cells = self._layout.reachable
        goal = cells[rng.integers(1, len(cells))] if self._sample_goals else self._layout.goal
        others = [cell for cell in cells if cell != goal]
        start = others[rng.integers(len(others))] if self._sample_starts else cells[0]
        self.targets[row] = CELL * np.array(goal)
        position: Array = CELL * np.array(start) + rng.uniform(-_START_SPREAD, _START_SPREAD, 2)
        return position

    def step(self, positions: Array, active: Array) -> TaskOutcome:
        arrived = active & (np.abs(positions - self.targets).max(axis=1) < CELL / 2)
        return TaskOutcome(1000.0 * arrived, arrived, arrived, arrived)
