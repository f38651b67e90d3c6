"""What a hierarchy asks of a body and of a task."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from rollscope.episode import Array

Stroke = tuple[Array, float]
"""A line through points [n, 2] with round ends, and its width. One point makes a disc."""
NO_WALLS: Array = np.zeros((0, 4))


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


class TaskOutcome(NamedTuple):
    """[count] each."""

    rewards: Array
    scored: Array
    """A target was reached on this step."""
    terminated: Array
    success: Array
    """The episode, if it ended here, would be a success."""


class Task(ABC):
    """`count` independent copies of one task. It knows a body only by its position.

    A subclass keeps `targets` up to date, and takes its own options as keyword arguments.
    """

    body_steps: ClassVar[int] = 1000
    """The time limit of a whole episode."""
    skill_penalty: ClassVar[float] = 0.25
    """What the high level pays per unit of subgoal distance, where nothing else says."""
    goal_size: ClassVar[int] = 2

    walls: Array = NO_WALLS
    """[W, 4]: the left, bottom, right and top of each."""
    bounds: tuple[float, float, float, float] = (-10.0, -10.0, 10.0, 10.0)
    """The part of the plane that films show."""
    target_radius: float = 0.5
    """How large the target is drawn."""
    square_target: bool = False

    def __init__(self, count: int) -> None:
        self.targets: Array = np.zeros((count, self.goal_size))
        self.info: dict[str, Array] = {}
        """[count] floats about the last step, under the same names each time, for the env's `info`."""

    @abstractmethod
    def reset(self, row: int, rng: np.random.Generator) -> Array:
        """Start one copy afresh, and return where its body begins."""

    @abstractmethod
    def step(self, positions: Array, active: Array) -> TaskOutcome:
        """Score one body step. Copies that are not active must stay as they are."""

    def observe(self, positions: Array, targets: Array) -> Array:
        """What the high level sees, [n, size]. It must begin with the position."""
        return np.concatenate([positions, targets], axis=1)
