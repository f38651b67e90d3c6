"""What a hierarchy asks of a task."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from rollscope.episode import Array

NO_WALLS: Array = np.zeros((0, 4))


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

    @abstractmethod
    def reset(self, row: int, rng: np.random.Generator) -> Array:
        """Start one copy afresh, and return where its body begins."""

    @abstractmethod
    def step(self, positions: Array, active: Array) -> TaskOutcome:
        """Score one body step. Copies that are not active must stay as they are."""

    def observe(self, positions: Array, targets: Array) -> Array:
        """What the high level sees, [n, size]. It must begin with the position."""
        return np.concatenate([positions, targets], axis=1)
