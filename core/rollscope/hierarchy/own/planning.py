"""From the user's own levels to the rollouts of a sweep. It makes envs and loads networks: use a worker."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from rollscope.engine.heartbeat import watched
from rollscope.engine.readings.store import ReadingStore, StoredTrial
from rollscope.engine.readings.trial import FIRST_SEED, Outcome, Score
from rollscope.engine.readings.verdict import Entry, Judge
from rollscope.engine.running import run_episodes
from rollscope.envs.factory import view_of
from rollscope.envs.resolve import resolve_env
from rollscope.episode import Episode
from rollscope.errors import MismatchError, RollscopeError
from rollscope.files import short_path
from rollscope.formats.checkpoints.bare.conventions import Odds
from rollscope.formats.hierarchy_runs.linked import Functions, linked_spec, load_linked
from rollscope.formats.plan import QuestionError
from rollscope.hierarchy.families import Setting, sweep_lineups
from rollscope.hierarchy.options import OwnOptions, SweepOptions
from rollscope.hierarchy.own.levels import LevelPlanner, Way
from rollscope.hierarchy.own.sources import Source, families_of, skill_sets
from rollscope.hierarchy.planning import SweepPlan
from rollscope.hierarchy.scores import GOOD_ENOUGH, PlannedCell, PlannedPair
from rollscope.policies.baselines import RandomPolicy
from rollscope.policies.linked import TARGET, Link
from rollscope.policies.protocol import Policy
from rollscope.policies.reading import Reading
from rollscope.rollout_options import RolloutOptions
from rollscope.specs import PolicySpec, RolloutSpec, digest
from rollscope.wording import listed, number_text
from rollscope.workspace.planning import plan_weightless
from rollscope.workspace.rollout_records import RolloutRecord

_USUAL_K = (5, 10, 25)
_FAILING = 0.7
_TRIAL_K, _TRIAL_EPISODES, _TRIAL_STEPS, _MOST_TRIED = 10, 12, 1000, 16


@dataclass(frozen=True, kw_only=True)
class OwnRequest:
    lows: Sequence[Sequence[Source]]
    """What each of the user's paths holds."""
    highs: Sequence[Source]
    ideal: Sequence[Sequence[Source]]
    options: SweepOptions
    own: OwnOptions
    functions: Functions
    root: Path


@watched()
def plan_own_sweep(request: OwnRequest) -> SweepPlan:
    return _Planner(request).plan()


class _Level:
    """Trials with its partners narrow its ways down."""

    def __init__(self, source: Source, find_ways: Callable[[Source], list[Way]]) -> None:
        self.source, self.name = source, source.name
        self.ways: list[Way] = []
        self.error: str | None = None
        try:
            self.ways = find_ways(source)
        except RollscopeError as error:
            self.error = str(error)


class _Planner:
    def __init__(self, request: OwnRequest) -> None:
        self._request, self._options, self._own = request, request.options, request.own
        self._env, self._env_notes = resolve_env(str(self._own.env), self._own.env_kwargs)
        self._levels = LevelPlanner(self._env, self._own, request.functions)
        self._skills = self._count_skills()
        self._records: dict[str, RolloutRecord] = {}
        self._objects: dict[str, Policy] = {}
        self._outcomes: dict[str, Outcome] = {}
        self._call = uuid.uuid4().hex

    def plan(self) -> SweepPlan:
        request, levels = self._request, self._levels
        lows, ideals = (
            {
                one.name: _Level(one, lambda low: levels.low_ways(low, self._skills))
                for one in self._grouped(side)
            }
            for side in (request.lows, request.ideal)
        )
        highs = {
            one.name: _Level(one, lambda high: levels.high_ways(high, self._skills)) for one in request.highs
        }
        if len(ideals) > 1:
            raise MismatchError(f"--ideal-low holds {len(ideals)} low levels. Give one.")
        sides = (families_of(level.source for level in side.values()) for side in (lows, highs))
        lineups = [
            (one, [(lows[low.name], highs[high.name]) for low, high in one.pairs if low])
            for one in sweep_lineups(next(sides), next(sides), self._options.pairing)
        ]
        # What a level does with a sound partner settles it for the others too, so every pair is tried first.
        for low, high in (
            *product(ideals.values(), highs.values()),
            *(pair for _, pairs in lineups for pair in pairs),
        ):
            with suppress(RollscopeError):
                self._settle(low, high)
        cells, ideal = [], next(iter(ideals.values()), None)
        for (one, pairs), k in product(lineups, [self._options.k] if self._options.k else _USUAL_K):
            planned = [self._pair(low, high, ideal, k) for low, high in pairs]
            cells.append(PlannedCell(one.low, self._at(one.high, k), self._env.id, None, one.error, planned))
        return SweepPlan(cells, list(self._records.values()), self._objects)

    def _count_skills(self) -> int | None:
        """As the first high level that can be read says."""
        for high in self._request.highs[:-1]:
            with suppress(RollscopeError):
                return self._levels.skills_of(high)
        return self._levels.skills_of(self._request.highs[-1])

    def _grouped(self, groups: Sequence[Sequence[Source]]) -> list[Source]:
        everything = [one for group in groups for one in group]
        if not self._skills:
            return everything
        alone = []
        for one in everything:
            with suppress(RollscopeError):  # It gets a cell of its own, with the reason.
                alone += [one] * self._levels.takes_state_alone(one)
        sets = skill_sets([[one for one in group if one in alone] for group in groups], self._skills)
        return [*sets, *(one for one in everything if one not in alone)]

    def _at(self, high: str, k: int) -> str:
        return high if self._options.k else f"{high} (k = {k})"

    def _pair(self, low: _Level, high: _Level, ideal: _Level | None, k: int) -> PlannedPair:
        pair = PlannedPair(
            low=low.name,
            high=self._at(high.name, k),
            low_seed=low.source.seed,
            high_seed=high.source.seed,
            env=self._env.id,
        )
        ideal_id = direct = None
        try:
            ways = self._settle(low, high)
            if ideal is not None:
                ideal_id = self._add(
                    f"ideal + {pair.high}", self._record(*self._settle(ideal, high), k), ideal, high
                )
            record = self._record(*ways, k)
        except RollscopeError as error:
            return replace(pair, error=str(error))
        target, achieved = (self._levels.example.get(part, ()) for part in (TARGET, "achieved"))
        if (
            self._options.diagnose
            and not self._skills
            and self._levels.goal_from == "achieved_goal"
            and np.size(target) == np.size(achieved)
        ):
            steps = k if ways[0].link.get("low_memory") == "decision" else _TRIAL_K
            direct = self._add(f"{low.name} alone", self._record(ways[0], None, steps), low)
        notes = [*self._env_notes, *ways[0].notes, *ways[1].notes]
        if order := ", ".join(f"{place}: {one.name}" for place, one in enumerate(low.source.skills)):
            notes.append(f"The skills of {low.name} are {order}.")
        if not self._options.k:
            tried = listed(map(str, _USUAL_K))
            notes.append(
                f"No file says how often a high level acts, so each ran at k = {tried}. Give yours with --k."
            )
        rollout = self._add(pair.name, replace(record, notes=tuple(notes)), low, high)
        return replace(
            pair,
            rollout=rollout,
            ideal=ideal_id,
            direct=direct,
            settings=self._settings(*ways, k),
            notes=notes,
        )

    def _settings(self, low: Way, high: Way, k: int) -> list[Setting]:
        own = self._own

        def source(name: str, way: Way) -> str:
            is_tried = any(flag.startswith(f"--{name.replace('_', '-')} ") for flag in way.flags)
            return "a trial" if is_tried else "your choice" if getattr(own, name) else "its inputs"

        rows = [
            ("k", k, "your choice" if self._options.k else "one of several"),
            ("env", self._env.id, "your choice"),
            ("high_input", high.levels[0].feed.name, source("high_input", high)),
            ("low_input", low.levels[0].feed.name, source("low_input", low)),
        ]
        if self._skills:
            rows.append(("skills", self._skills, "your choice" if own.skills else "the high level"))
        else:
            rows.append(("goal_from", self._levels.goal_from, "your choice" if own.goal_from else "the env"))
            rows.append(
                ("subgoals", "relative" if high.link["relative"] else "absolute", source("subgoals", high))
            )
        said = ("goal_scale", "goal_centre", "tolerance", "decide_on_arrival", "low_memory")
        rows += [(name, value, "your choice") for name, value in own.changed().items() if name in said]
        return [Setting(name=name, value=value, source=source) for name, value, source in rows]

    def _record(self, low: Way, high: Way | None, k: int) -> RolloutRecord:
        own, has_goals = self._own, not self._skills
        link = Link(
            k=k,
            skills=self._skills,
            goal_from=self._levels.goal_from,
            arrival=own.tolerance if own.decide_on_arrival and has_goals else None,
            **low.link,
            **(high.link if high else {}),
        )
        policy = linked_spec(high.levels[0] if high else None, low.levels, link)
        names = [
            link.goal_from,
            *(one.policy.options.get("name") for way in (low, high) if way for one in way.levels),
        ]
        if any(name in self._request.functions for name in names):
            # Nothing identifies what a Python object will do, so its episodes are never reused.
            policy = replace(policy, kind="python", options={**policy.options, "call": self._call})
        return self._planned(policy)

    def _planned(self, policy: PolicySpec) -> RolloutRecord:
        episodes = RolloutOptions(episodes=self._options.episodes, seed=self._options.seed)
        return plan_weightless("", policy, self._env, (), episodes)

    def _add(self, name: str, record: RolloutRecord, *levels: _Level) -> str:
        record = replace(record, name=name, policy=" + ".join(short_path(one.source.path) for one in levels))
        assert record.spec is not None
        self._records[record.id] = record
        if record.spec.policy.kind == "python":
            self._objects[record.key] = self._load(record.spec)
        return record.id

    def _load(self, spec: RolloutSpec) -> Policy:
        if spec.policy.kind == "random":
            return RandomPolicy(view_of(self._env).actions)
        return load_linked(spec.policy, self._levels.states, self._request.functions)

    def _settle(self, low: _Level, high: _Level) -> tuple[Way, Way]:
        """Their one way, or the one that a trial shows. The best score alone shows nothing."""
        if errors := " ".join(filter(None, (low.error, high.error))):
            raise MismatchError(errors)
        pairs = {
            " ".join((*one.flags, *other.flags)): (one, other) for one, other in product(low.ways, high.ways)
        }
        if len(pairs) == 1:
            return low.ways[0], high.ways[0]
        opening = f"Nothing says how {high.name} drives {low.name}"
        if len(pairs) > _MOST_TRIED:
            choices = dict.fromkeys(flag for level in (low, high) for way in level.ways for flag in way.flags)
            raise QuestionError("\n".join([f"{opening}. Give what your code does, from:", *choices]))
        outcome = self._trial(pairs)
        means = {score.reading: float(np.mean(score.returns)) for score in outcome.scores}
        if outcome.reading is None:
            rows = [f"{number_text(mean):>8}  {flags}" for flags, mean in means.items()]
            fix = "Give what your code does, which need not score best."
            raise QuestionError("\n".join([f"{opening}, and a trial does not show it. {fix}", *rows]))
        best = number_text(means.pop(outcome.reading))
        for level, way in zip((low, high), pairs[outcome.reading], strict=True):
            if len(level.ways) > 1:
                note = (
                    f"{level.name} ran with {' '.join(way.flags)}: in a trial, {low.name} + {high.name} "
                    f"returned {best} that way, and at most {number_text(max(means.values()))} in any other."
                )
                level.ways = [replace(way, notes=(*way.notes, note))]
        return low.ways[0], high.ways[0]

    def _trial(self, pairs: dict[str, tuple[Way, Way]]) -> Outcome:
        records = [self._record(*ways, self._options.k or _TRIAL_K) for ways in pairs.values()]
        specs = [
            record.spec for record in (self._planned(PolicySpec(kind="random")), *records) if record.spec
        ]
        key, store = digest([*pairs, *(spec.key for spec in specs)]), ReadingStore(self._request.root)
        if stored := store.trial(key):
            return stored.outcome
        if key not in self._outcomes:
            random, *played = map(self._play, specs)
            self._outcomes[key] = outcome = _judged(random, dict(zip(pairs, played, strict=True)))
            if (policy := specs[-1].policy).files and policy.kind != "python":
                store.save_trial(key, StoredTrial(next(iter(policy.files.values())), outcome))
        return self._outcomes[key]

    def _play(self, spec: RolloutSpec) -> list[Episode]:
        """On seeds that no sweep reports."""
        short = replace(spec, max_steps=min(spec.max_steps, _TRIAL_STEPS))
        with watched():
            return run_episodes(self._load(spec), short, range(FIRST_SEED, FIRST_SEED + _TRIAL_EPISODES))


def _judged(random: Sequence[Episode], played: dict[str, list[Episode]]) -> Outcome:
    """Only a way that solves the task is taken: with a faulty level, a wrong way can lead by accident."""
    judge = Judge(random=np.array([one.true_return for one in random]), goal=None)
    entries = {
        name: Entry(reading=Reading(), odds=Odds.COMMON, returns=np.array([one.true_return for one in own]))
        for name, own in played.items()
    }
    rates = {name: np.mean([bool(one.success) for one in own]) for name, own in played.items()}
    best = max(entries, key=lambda name: entries[name].mean)
    is_clear = rates[best] >= GOOD_ENOUGH and all(
        judge.overwhelms(entries[best], rival)
        or (rates[name] < _FAILING and judge.beats(entries[best], rival))
        for name, rival in entries.items()
        if name != best
    )
    scores = tuple(Score(reading=name, returns=one.returns.tolist()) for name, one in entries.items())
    return Outcome(reading=best if is_clear else None, scores=scores)
