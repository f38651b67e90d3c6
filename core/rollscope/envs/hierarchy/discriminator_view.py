"""The low level's view, with an expert on a simpler body moving alongside for it to imitate."""

from dataclasses import dataclass

import numpy as np

from rollscope.envs.batch import Outcome
from rollscope.envs.hierarchy.body import Body
from rollscope.envs.hierarchy.high_view import Actor
from rollscope.envs.hierarchy.low_view import LowBatch, LowSettings
from rollscope.episode import Array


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
