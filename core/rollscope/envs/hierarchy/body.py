"""What a hierarchy asks of a body."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from rollscope.episode import Array

Stroke = tuple[Array, float]
"""A line through points [n, 2] with round ends, and its width. One point makes a disc."""


class Body(ABC):
    """`count` independent copies of one body, on a plane with walls. Actions lie in [-1, 1].

    A subclass keeps `positions`, and `headings`, `wobble` and `fallen` if they apply, up to date.
    """

    state_size: ClassVar[int]
    action_size: ClassVar[int]
    dt: ClassVar[float] = 0.05
    """Seconds per step."""
    k: ClassVar[int] = 20
    """Steps per subgoal, where nothing else says."""
    upright_bonus: ClassVar[float] = 0.0
    """Paid to the low level for each step without a fall."""
    goal_size: ClassVar[int] = 2
    """How many coordinates a position has."""
    simulator: ClassVar[str | None] = None
    """The package that simulates it, whose version stored episodes are filed under."""

    def __init__(self, count: int, walls: Array) -> None:
        """`walls` is [W, 4]: the left, bottom, right and top of each."""
        self.walls = walls
        self.positions: Array = np.zeros((count, self.goal_size))
        self.headings: Array = np.zeros(count)
        """Radians. The low level sees its subgoal in this frame; leave it at zero for the world's."""
        self.wobble: Array = np.zeros(count)
        """How unsteady each copy is, from 0 upwards, for `wobble_penalty`."""
        self.fallen: Array = np.zeros(count, dtype=bool)

    @abstractmethod
    def place(self, row: int, position: Array, rng: np.random.Generator) -> None:
        """Start one copy afresh at this position."""

    @abstractmethod
    def step(self, actions: Array, active: Array) -> None:
        """Advance the copies where `active` is true."""

    @abstractmethod
    def observe(self) -> Array:
        """[count, state_size]: what the low level senses, without its position."""

    def postures(self) -> Array:
        """[count, p]: whatever `outline` needs besides position and heading."""
        return np.zeros((len(self.positions), 0))

    def outline(self, posture: Array) -> list[Stroke]:
        """The body seen from above, at the origin and facing along x."""
        return [(np.zeros((1, 2)), 1.5)]

    def mjcf(self) -> str | None:
        """For 3-D films: a MuJoCo model, walls included, whose `qpos` is x, y and then the posture."""
        return None


def rotate(vectors: Array, cos: Array | float, sin: Array | float) -> Array:
    """Turn the first two coordinates of [n, g] anticlockwise."""
    turned = np.array(vectors)
    turned[:, 0] = cos * vectors[:, 0] - sin * vectors[:, 1]
    turned[:, 1] = sin * vectors[:, 0] + cos * vectors[:, 1]
    return turned


def lengths(vectors: Array) -> Array:
    """Of each row. A third of the cost of `np.linalg.norm` on arrays this small."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))  # type: ignore[no-any-return]
