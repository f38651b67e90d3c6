"""The views in which one level learns beside a frozen partner: the other level, or an expert."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rollscope.envs.batch import Outcome, symmetric_box, unbounded_box
from rollscope.envs.hierarchy.full_view import FullBatch
from rollscope.envs.hierarchy.low_view import DELTA_MAX, EPSILON_LOW, LowBatch, LowSettings, observe_subgoals
from rollscope.envs.hierarchy.protocol import Body, lengths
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


class LowFinetuneBatch(LowBatch):
    """Each episode is one subgoal of the high level's, and pays the low level's reward.

    The task starts again when it ends, after a fall, or after `goal_limit` subgoals.
    """

    def __init__(
        self, full: FullBatch, high: Actor, handover: Handover, settings: LowSettings, goal_limit: int
    ) -> None:
        super().__init__(full.count, full.body, settings)
        self._full = full
        self._high = high
        self._handover = handover
        self._goal_limit = goal_limit
        self._task_over = np.zeros(full.count, dtype=bool)

    def reset(self, row: int, rng: np.random.Generator) -> None:
        self._rngs[row] = rng
        self._goals_in_a_row[row] = 0
        self._task_over[row] = False
        self._full.reset(row, rng)
        self._ask_high_level(row)

    def restart(self, row: int) -> None:
        if self._task_over[row] or self.body.fallen[row] or self._goals_in_a_row[row] >= self._goal_limit:
            self.reset(row, self._rngs[row])
        else:
            self._ask_high_level(row)

    def _ask_high_level(self, row: int) -> None:
        position = self.body.positions[row]
        action = self._high(self._full.observe_task()[row : row + 1])[0]
        self.set_subgoal(row, self._handover.subgoals(position, action) - position)

    def step(self, actions: Array, active: Array) -> Outcome:
        outcome = super().step(actions, active)
        # The low level cannot see the task, so the task's end waits for the end of its episode.
        self._task_over |= active & self._full.task.step(self.body.positions, active).terminated
        return outcome


@dataclass(frozen=True, kw_only=True)
class ExpertSettings:
    discrim_online: bool = True
    """The expert starts with the learner and gets its subgoals. Otherwise it draws its own."""
    discrim_time_limit: int | None = None
    """The expert starts again after this many steps. Offline, it is 50 unless given."""
    discrim_early_low_term: bool = False
    """The expert starts again as soon as it reaches its subgoal."""


class DiscriminatorBatch(LowBatch):
    """After each step, `learner_motions` and `expert_motions` hold [B, 3g]: the offset to the subgoal
    before the step, the offset after it, and the offset when the subgoal was set, in the world's frame.
    """

    def __init__(
        self, body: Body, settings: LowSettings, expert: LowBatch, actor: Actor, options: ExpertSettings
    ) -> None:
        super().__init__(expert.count, body, settings)
        self._expert = expert
        self._actor = actor
        self._options = options
        self._expert_limit = options.discrim_time_limit or (np.inf if options.discrim_online else 50)
        self._expert_ages = np.zeros(self.count, dtype=int)
        self.learner_motions: Array = np.zeros((self.count, 3 * body.goal_size))
        self.expert_motions: Array = np.zeros((self.count, 3 * body.goal_size))

    def reset(self, row: int, rng: np.random.Generator) -> None:
        super().reset(row, rng)
        self._expert.reset(row, np.random.default_rng(rng.integers(2**63)))
        self._start_expert_episode(row)

    def restart(self, row: int) -> None:
        super().restart(row)
        if self._options.discrim_online:
            self._restart_expert(row)

    def _restart_expert(self, row: int) -> None:
        self._expert.restart(row)
        self._start_expert_episode(row)

    def _start_expert_episode(self, row: int) -> None:
        self._expert_ages[row] = 0
        if self._options.discrim_online:
            self._expert.set_subgoal(row, self.deltas[row])

    def step(self, actions: Array, active: Array) -> Outcome:
        expert = self._expert
        own_before, expert_before = self.offsets(), expert.offsets()
        outcome = super().step(actions, active)
        _, expert_ended, expert_arrived = expert.step(self._actor(expert.observe()), active)
        self.learner_motions = np.hstack([own_before, self.offsets(), self.deltas])
        self.expert_motions = np.hstack([expert_before, expert.offsets(), expert.deltas])

        self._expert_ages += active
        over = expert_ended | (self._expert_ages >= self._expert_limit)
        over |= expert_arrived & self._options.discrim_early_low_term
        for row in np.flatnonzero(over & active).tolist():
            self._restart_expert(row)
        return outcome
