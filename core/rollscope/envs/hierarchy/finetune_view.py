"""The low level's view under a frozen high level, inside that level's task."""

import numpy as np

from rollscope.envs.batch import Outcome
from rollscope.envs.hierarchy.full_view import FullBatch
from rollscope.envs.hierarchy.high_view import Actor, Handover
from rollscope.envs.hierarchy.low_view import LowBatch, LowSettings
from rollscope.episode import Array


class LowFinetuneBatch(LowBatch):
    """Each episode is one subgoal of the high level's, and pays the low level's reward.

    The task starts again when it ends, after a fall, or after `finetune_time_limit` subgoals.
    """

    def __init__(
        self,
        full: FullBatch,
        high: Actor,
        handover: Handover,
        settings: LowSettings,
        finetune_time_limit: int,
    ) -> None:
        super().__init__(full.count, full.body, settings)
        self._full = full
        self._high = high
        self._handover = handover
        self._goal_limit = finetune_time_limit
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
