"""The high level's view: choose subgoals for a frozen low level."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rollscope.envs.batch import Outcome, symmetric_box, unbounded_box
from rollscope.envs.hierarchy.body import lengths
from rollscope.envs.hierarchy.full_view import FullBatch
from rollscope.envs.hierarchy.low_view import DELTA_MAX, EPSILON_LOW, observe_subgoals
from rollscope.episode import Array
from rollscope.errors import UsageError

Actor = Callable[[Array], Array]
"""A frozen level: observations [n, size] in, greedy actions [n, size] out."""


@dataclass(frozen=True, kw_only=True)
class Handover:
    """How the two levels share control."""

    k: int
    """The most body steps that one subgoal lasts."""
    delta_max: float = DELTA_MAX
    epsilon_low: float = EPSILON_LOW
    """The high level decides again as soon as the body is this near the subgoal."""
    absolute_skill: bool = False
    """The high level's action is the subgoal itself, not an offset from the body."""

    def __post_init__(self) -> None:
        if self.k < 1:
            raise UsageError(f"k is {self.k}, but a subgoal must last at least 1 step. Give 1 or more.")

    def subgoals(self, positions: Array, actions: Array) -> Array:
        clipped: Array = np.minimum(np.maximum(actions, -self.delta_max), self.delta_max)
        return clipped if self.absolute_skill else positions + clipped


class HighBatch:
    """One step runs the low level until it arrives, `k` steps have passed or the episode ends.

    It pays the task's reward for each target reached on the way, or else that of the last body step,
    less `skill_penalty` per unit of distance to the subgoal.
    """

    def __init__(self, full: FullBatch, low: Actor, handover: Handover, skill_penalty: float) -> None:
        self.count = full.count
        self.full = full
        self.observation_space = unbounded_box(full.task_size)
        self.action_space = symmetric_box(full.body.goal_size, handover.delta_max)
        self._low = low
        self._handover = handover
        self._skill_penalty = skill_penalty

    def reset(self, row: int, rng: np.random.Generator) -> None:
        self.full.reset(row, rng)

    def restart(self, row: int) -> None:
        self.full.restart(row)

    def observe(self) -> Array:
        return self.full.observe_task()

    def step(self, actions: Array, active: Array) -> Outcome:
        body = self.full.body
        subgoals = self._handover.subgoals(body.positions, actions)
        penalties = self._skill_penalty * lengths(subgoals - body.positions)
        target_rewards, last_rewards = np.zeros((2, self.count))
        scored, terminated, success = np.zeros((3, self.count), dtype=bool)
        running = active.copy()
        for _ in range(self._handover.k):
            outcome = self.full.advance(self._low(observe_subgoals(body, subgoals)), running)
            target_rewards += outcome.rewards * (running & outcome.scored)
            scored |= running & outcome.scored
            terminated |= running & outcome.terminated
            last_rewards[running], success[running] = outcome.rewards[running], outcome.success[running]
            running &= ~terminated & (lengths(subgoals - body.positions) >= self._handover.epsilon_low)
            if not running.any():
                break
        return Outcome(np.where(scored, target_rewards, last_rewards) - penalties, terminated, success)
