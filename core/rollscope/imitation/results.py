"""An imitator, its demonstrator and its controls, played from the same start states."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from rollscope.errors import RollscopeError, UsageError
from rollscope.files import existing_path
from rollscope.formats.checkpoints.policy_files import PolicyRecord
from rollscope.formats.items import Item
from rollscope.formats.scan import scan_paths
from rollscope.imitation.charts import trial_returns
from rollscope.options import check_fields
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.rollouts.api import RolloutKind, rollouts_of
from rollscope.rollouts.charts import Marked, PolicyReturns
from rollscope.rollouts.results import Pick, Rollout, Rollouts
from rollscope.specs import EnvSpec, PolicySpec
from rollscope.stats.intervals import Estimate, interval_text, mean_interval
from rollscope.views.display import Displayed
from rollscope.views.inline import InlinePlayer
from rollscope.wording import counted, number_text
from rollscope.workspace.home import open_workspace
from rollscope.workspace.planning import plan_checkpoint, plan_weightless, record_plan
from rollscope.workspace.rollout_records import RolloutRecord

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

TRIAL_JOB = RolloutKind("imitation-trial", rollouts_of)
LEARNER, DEMONSTRATOR, WRONG_MISSION, RANDOM = "learner", "demonstrator", "wrong mission", "random"
PAGE_EPISODES = 50
RECORDED = "Demonstrations"
_SUBJECTS = {"bc": "Clone", "airl": "AIRL policy"}


@dataclass(frozen=True, kw_only=True)
class TrialOptions:
    episodes: int = 20
    seed: int = 500_000
    """Far from 0, where rollouts start: a clone must not be tested on its own demonstrations' starts."""
    temperature: float | None = None
    """Actions are drawn in proportion to π^(1/T), and 0 is greedy. The default is 0, and 1 on Atari."""
    epsilon: float = 0.0
    """The chance, at each of the learner's steps, of a uniform random action."""
    max_steps: int | None = None
    demonstrator: str | None = None
    """A checkpoint. By default, the one that played the demonstrations, or on BabyAI the bot."""

    def __post_init__(self) -> None:
        check_fields(self)
        replace(self.shared, epsilon=self.epsilon)
        given = self.temperature
        if given is not None and not (given == 0 or 1e-3 <= given <= 1e3):
            raise UsageError(f"The temperature is {given}. Give 0 for greedy actions, or 0.001 to 1000.")

    @property
    def shared(self) -> RolloutOptions:
        return RolloutOptions(episodes=self.episodes, seed=self.seed, max_steps=self.max_steps)


def plan_trial(item: Item, record: PolicyRecord, options: TrialOptions) -> dict[str, RolloutRecord]:
    """By role. It makes envs, so it belongs in a worker."""
    from rollscope.formats.checkpoints.planning import plan_agent

    plan = plan_agent(item, Overrides())
    temperature = float(plan.default_mode == "sample" if options.temperature is None else options.temperature)
    own = replace(options.shared, mode="sample" if temperature else "greedy", epsilon=options.epsilon)
    tempered = {"temperature": temperature} if temperature not in (0, 1) else {}
    manner = f", T = {temperature:g}" * bool(tempered) + f", ε = {options.epsilon:g}" * bool(options.epsilon)

    def learner(name: str, **more: Any) -> RolloutRecord:
        policy = replace(plan.policy, options={**tempered, **more})
        planned = replace(record_plan(replace(plan, policy=policy), own), name=name + manner)
        # As a policy of its own, a variant is never mistaken for the checkpoint as it stands.
        return replace(planned, run=None, policy=planned.name) if policy.options else planned

    roles = {LEARNER: learner(_SUBJECTS[record.method])}
    if checkpoint := options.demonstrator or record.teacher.policy:
        try:
            roles[DEMONSTRATOR] = _plan_demonstrator(checkpoint, plan.env, options)
        except RollscopeError as error:
            if options.demonstrator:
                raise
            note = f"The demonstrator cannot be played, so its recorded returns stand in. {error}"
            roles[LEARNER] = replace(roles[LEARNER], notes=(*roles[LEARNER].notes, note))
    elif plan.env.id.startswith("BabyAI-"):
        roles[DEMONSTRATOR] = plan_weightless("Bot", PolicySpec(kind="bot"), plan.env, (), options.shared)
    if len(record.missions) > 1:
        roles[WRONG_MISSION] = learner("Clone, wrong mission", wrong_mission=True)
    roles[RANDOM] = plan_weightless("random", PolicySpec(kind="random"), plan.env, (), options.shared)
    return roles


def _plan_demonstrator(path: str, env: EnvSpec, options: TrialOptions) -> RolloutRecord:
    items = [item for item in scan_paths([existing_path(path)]) if item.kind == "checkpoint"]
    if len(items) != 1:
        raise UsageError(
            f"{path} holds {counted(len(items), 'checkpoint')}. Name the demonstrator's own file."
        )
    overrides = Overrides(env=env.id, env_kwargs=env.kwargs)
    return replace(plan_checkpoint(items[0], overrides, options.shared), name="Demonstrator")


@dataclass(frozen=True, repr=False)
class Trial(Displayed):
    record: PolicyRecord
    rollouts: Mapping[str, Rollout]
    """By role: `learner` and `random`, and where there are any, `demonstrator` and `wrong mission`."""

    @property
    def target(self) -> Estimate | None:
        """The demonstrator's mean return, or failing that the demonstrations' own."""
        if DEMONSTRATOR in self.rollouts and (mean := self.rollouts[DEMONSTRATOR].mean):
            return mean
        return mean_interval(self.record.teacher.returns) if self.record.teacher.returns else None

    @property
    def gap_closed(self) -> float | None:
        """(learner - random) / (target - random). None unless the target is above random."""
        own, floor, target = self.rollouts[LEARNER].mean, self.rollouts[RANDOM].mean, self.target
        if own is None or floor is None or target is None or target.value <= floor.value:
            return None
        return (own.value - floor.value) / (target.value - floor.value)

    @property
    def success_rates(self) -> dict[str, float]:
        """By role, on BabyAI and MiniGrid, which pay for nothing but success. Empty elsewhere."""
        played = {
            role: one.returns for role, one in self.rollouts.items() if one.summaries and self.record.missions
        }
        return {
            role: math.fsum(value > 0 for value in returns) / len(returns) for role, returns in played.items()
        }

    @property
    def notes(self) -> list[str]:
        remarks = (
            f"{one.name}: {note}"
            for one in self.rollouts.values()
            for note in filter(None, [one.error, *one.notes])
        )
        return list(remarks)

    def _mission(self, seed: int) -> str | None:
        """What the episode of this seed truly asks for, on BabyAI and MiniGrid."""
        if not self.record.missions:
            return None
        return open_workspace().runner.quick.submit(_mission_of, self.record.env, seed).result()

    def headline(self) -> str:
        learner, rates = self.rollouts[LEARNER], self.success_rates
        subject = "The clone" if self.record.method == "bc" else "AIRL's policy"
        if learner.mean is None:
            return f"{subject} has finished no episode."
        if rates:
            control = (
                f", and {rates[WRONG_MISSION]:.0%} when told a wrong one" if WRONG_MISSION in rates else ""
            )
            return (
                f"{subject} completes {rates[LEARNER]:.0%} of {counted(learner.mean.n, 'mission')}{control}."
            )
        score = f"{subject} scores {number_text(learner.mean.value)} {interval_text(learner.mean, 'episode')}"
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
            _row(
                one.id, one.name, role, one.seeds, one.returns, [summary.capped for summary in one.summaries]
            )
            for role, one in self.rollouts.items()
            if one.summaries
        ]
        if DEMONSTRATOR not in self.rollouts and (returns := self.record.teacher.returns):
            rows.insert(
                1,
                _row(
                    RECORDED,
                    RECORDED,
                    DEMONSTRATOR,
                    list(range(len(returns))),
                    returns,
                    [False] * len(returns),
                ),
            )
        return trial_returns(rows, marked)

    def watch(self, *roles: str, episode: int | Pick = "median") -> InlinePlayer:
        """Policies by role, from one start state. By default, the learner beside its demonstrator."""
        if unknown := [role for role in roles if role not in self.rollouts]:
            raise UsageError(f"This trial has no {unknown[0]!r}. Choose from: {', '.join(self.rollouts)}.")
        shown = Rollouts(tuple(self.rollouts[role] for role in roles or self._beside(LEARNER)))
        return shown.watch(*range(len(shown)), episode=episode)

    def _beside(self, role: str) -> list[str]:
        """The learner plays beside any other role, and by itself beside its demonstrator."""
        other = DEMONSTRATOR if role == LEARNER else role
        return [LEARNER, *([other] if other in self.rollouts and self.rollouts[other].seeds else [])]


def _mission_of(env: EnvSpec, seed: int) -> str:
    from rollscope.envs.factory import make_base_env

    with closing(make_base_env(env)) as game:
        return str(game.reset(seed=seed)[0]["mission"])


def _row(
    key: str, name: str, role: str, seeds: list[int], returns: list[float], capped: list[bool]
) -> PolicyReturns:
    return PolicyReturns(
        id=key,
        name=name,
        series=role,
        run=None,
        step=None,
        seeds=seeds,
        returns=returns,
        capped=capped,
        mean=mean_interval(returns),
        logged=None,
    )
