"""A trained clone or AIRL policy, and its trial beside its demonstrator."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rollscope.errors import FormatError, UsageError
from rollscope.files import existing_path, file_sha256
from rollscope.formats.checkpoints.policy_files import OWN, PolicyRecord
from rollscope.formats.names import printable
from rollscope.imitation.charts import returns_row, training_curves, trial_returns
from rollscope.imitation.options import TrialOptions
from rollscope.imitation.trials import DEMONSTRATOR, LEARNER, RANDOM, WRONG_MISSION, mission_of, plan_trial
from rollscope.options import checked_arguments, with_options
from rollscope.progress import Progress
from rollscope.rewards.api.models import load_reward
from rollscope.rewards.models import airl_rewards
from rollscope.rewards.results import OpenedReward
from rollscope.rollouts.api import RolloutKind, rollouts_of
from rollscope.rollouts.charts import Marked
from rollscope.rollouts.results import Pick, Rollout, Rollouts
from rollscope.specs import Json
from rollscope.stats.intervals import Estimate, interval_text, mean_interval
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted, number_text
from rollscope.workspace.folders import scan
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import Job

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

TRIAL_JOB = RolloutKind("imitation-trial", rollouts_of)
RECORDED = "Demonstrations"
"""The id, in a trial's chart, of the row of recorded returns."""
_TITLES = {"bc": "The clone", "airl": "AIRL's policy"}
_REMEMBERED_TRIALS = 500


@dataclass(frozen=True, repr=False)
class Trial(Displayed):
    record: PolicyRecord
    rollouts: Mapping[str, Rollout]
    """By role: `learner` and `random`, and where there are any, `demonstrator` and `wrong mission`."""

    @property
    def learner(self) -> Rollout:
        return self.rollouts[LEARNER]

    @property
    def target(self) -> Estimate | None:
        """The demonstrator's mean return, or failing that the demonstrations' own."""
        if DEMONSTRATOR in self.rollouts and (mean := self.rollouts[DEMONSTRATOR].mean):
            return mean
        return mean_interval(self.record.teacher.returns) if self.record.teacher.returns else None

    @property
    def gap_closed(self) -> float | None:
        """(learner - random) / (target - random). None unless the target is above random."""
        own, floor, target = self.learner.mean, self.rollouts[RANDOM].mean, self.target
        if own is None or floor is None or target is None or target.value <= floor.value:
            return None
        return (own.value - floor.value) / (target.value - floor.value)

    @property
    def success_rates(self) -> dict[str, float]:
        """By role, on BabyAI and MiniGrid, which pay for nothing but success. Empty elsewhere."""
        if not self.record.missions:
            return {}
        played = {role: one.returns for role, one in self.rollouts.items() if one.summaries}
        return {role: sum(value > 0 for value in returns) / len(returns) for role, returns in played.items()}

    @property
    def notes(self) -> list[str]:
        played = self.rollouts.values()
        return [f"{one.name}: {note}" for one in played for note in (one.error, *one.notes) if note]

    def mission(self, seed: int) -> str | None:
        """What the episode of this seed truly asks for, on BabyAI and MiniGrid."""
        if not self.record.missions:
            return None
        return open_workspace().runner.quick.submit(mission_of, self.record.env, seed).result()

    def headline(self) -> str:
        learner, rates = self.learner, self.success_rates
        title = _TITLES[self.record.method]
        if learner.mean is None:
            return f"{title} has finished no episode."
        if rates:
            wrong = rates.get(WRONG_MISSION)
            control = "" if wrong is None else f", and {wrong:.0%} when told a wrong one"
            return f"{title} completes {rates[LEARNER]:.0%} of {counted(learner.mean.n, 'mission')}{control}."
        score = f"{title} scores {number_text(learner.mean.value)} {interval_text(learner.mean, 'episode')}"
        if self.gap_closed is None or self.target is None:
            return f"{score}."
        played = DEMONSTRATOR in self.rollouts and self.rollouts[DEMONSTRATOR].mean is not None
        whose = "demonstrator's" if played else "demonstrations'"
        goal = f"its {whose} {number_text(self.target.value)}"
        if self.gap_closed <= 0:
            return f"{score}. That is no better than random, against {goal}."
        return f"{score}. That is {self.gap_closed:.0%} of the way from random to {goal}."

    def to_frame(self, view: Literal["episodes", "policies"] = "episodes") -> "pd.DataFrame":
        return Rollouts(tuple(self.rollouts.values())).to_frame(view)

    def plot(self, *, marked: Marked = ()) -> "Figure":
        """Every episode's return. Without a demonstrator, those of the demonstrations stand beside them."""
        rows = [
            returns_row(one.id, one.name, role, one.seeds, one.returns, [run.capped for run in one.summaries])
            for role, one in self.rollouts.items()
            if one.summaries
        ]
        if DEMONSTRATOR not in self.rollouts and (returns := self.record.teacher.returns):
            places, capped = list(range(len(returns))), [False] * len(returns)
            rows.insert(1, returns_row(RECORDED, RECORDED, DEMONSTRATOR, places, returns, capped))
        return trial_returns(rows, marked)

    def watch(self, *roles: str, episode: int | Pick = "median") -> InlinePlayer:
        """Policies by role, from one start state. By default, the learner beside its demonstrator."""
        if unknown := [role for role in roles if role not in self.rollouts]:
            raise UsageError(f"This trial has no {unknown[0]!r}. Choose from: {', '.join(self.rollouts)}.")
        shown = Rollouts(tuple(self.rollouts[role] for role in roles or self.beside(LEARNER)))
        return shown.watch(*range(len(shown)), episode=episode)

    def beside(self, role: str) -> list[str]:
        """The learner plays beside any other role, and by itself beside its demonstrator."""
        other = DEMONSTRATOR if role == LEARNER else role
        return [LEARNER, *([other] if other in self.rollouts and self.rollouts[other].seeds else [])]


@dataclass(frozen=True, repr=False)
class Imitator(Displayed):
    """A clone or an AIRL policy. It is a path too, so `roll_out` takes it like any checkpoint."""

    path: Path
    record: PolicyRecord

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return printable("/".join(self.path.parent.parts[-3:]))

    @checked_arguments
    def reward(self, *, shaped: bool = False) -> OpenedReward:
        """AIRL's g, or with `shaped` its f = g + γ·h(s') - h(s)."""
        if self.record.method != "airl":
            raise UsageError(f"{self.name} is a clone, and a clone learns no reward. Train AIRL for one.")
        return load_reward(self.path.with_name(airl_rewards.FILE_NAMES["shaped" if shaped else "unshaped"]))

    def headline(self) -> str:
        teacher = self.record.teacher
        episodes = counted(teacher.episodes, "episode")
        return f"{_TITLES[self.record.method]} learned from {episodes} of {', '.join(teacher.sources[:3])}."

    def to_frame(self) -> "pd.DataFrame":
        """Its training curves, a row for each point."""
        import pandas as pd

        points = [(name, *point) for name, curve in self.record.history.items() for point in curve]
        return pd.DataFrame(points, columns=["metric", "step", "value"])

    def plot(self) -> "Figure":
        """Its training curves."""
        returns = self.record.teacher.returns
        return training_curves(self.record.history, math.fsum(returns) / len(returns) if returns else None)

    @with_options
    def evaluate(self, *, options: TrialOptions, progress: Progress | None = None) -> Trial:
        """Play it beside its demonstrator and a random policy, from the same fresh start states."""
        job = self.start_trial(options)
        job.wait(progress)
        return self.trial_of(job)

    def start_trial(self, options: TrialOptions) -> Job[Rollouts]:
        items = [item for item in scan(self.path) if item.format == OWN]
        if not items:
            raise FormatError(f"{self.path} is no longer a policy. Train it again.")
        if options.demonstrator is not None:
            options = replace(options, demonstrator=str(existing_path(options.demonstrator)))
        roles = open_workspace().runner.quick.submit(plan_trial, items[0], self.record, options).result()
        request = {**self._request(options), "roles": list(roles)}
        return TRIAL_JOB.launch(list(roles.values()), title=f"Playing {self.name}", request=request)

    def latest_trial(self, options: TrialOptions) -> Job[Rollouts] | None:
        """The newest job that was started for just these weights and options."""
        wanted, jobs = self._request(options).items(), TRIAL_JOB.recent(_REMEMBERED_TRIALS)
        return next((TRIAL_JOB.job(job.id) for job in jobs if wanted <= job.request.items()), None)

    def trial_of(self, job: Job[Rollouts]) -> Trial:
        return Trial(self.record, dict(zip(job.record().request["roles"], job.results(), strict=True)))

    def _request(self, options: TrialOptions) -> Json:
        return {"content": file_sha256(self.path), "options": asdict(options)}
