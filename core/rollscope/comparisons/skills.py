"""Between which checkpoints of a run a score or a rate moved beyond noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rollscope.episode import Array
from rollscope.rollouts.results import Metric, Rollout, Rollouts
from rollscope.stats.intervals import RATE, Estimate, Range
from rollscope.stats.sequential import is_decided, paired_change

_MOST_RATES = 8
_LANDMARKS = 10
_BAR = 0.75
"""How far from the run's poor episodes to its good ones an episode has to get, to count as solved."""


@dataclass(frozen=True, eq=False)
class Skill:
    name: str
    metric: Metric
    within: Range
    values: Array
    """[checkpoints, seeds], with NaN for none."""


@dataclass(frozen=True, kw_only=True)
class Turn:
    """A skill appeared or was lost, somewhere between two checkpoints."""

    skill: str
    metric: Metric
    before: Rollout
    after: Rollout
    levels: tuple[float, float]
    difference: Estimate
    seeds: tuple[int, ...]
    """The starts that moved that way, the furthest first."""

    @property
    def is_gain(self) -> bool:
        return self.difference.value * self.metric.sign > 0

    @property
    def phrase(self) -> str:
        old, new = map(self.metric.text, self.levels)
        steps = f"between steps {self.before.record.step:,} and {self.after.record.step:,}"
        return f"{self.skill} {'rose' if self.difference.value > 0 else 'fell'} from {old} to {new} {steps}"


def runs_in(rollouts: Rollouts) -> dict[str, Rollouts]:
    """Each run that has scores at two steps or more, in training order."""
    runs: dict[str, list[Rollout]] = {}
    for one in sorted(rollouts, key=lambda one: one.record.step or 0):
        if one.record.run and one.record.step is not None and one.score and not one.error:
            runs.setdefault(one.record.run, []).append(one)
    return {
        run: Rollouts(tuple(own)) for run, own in runs.items() if own[0].record.step != own[-1].record.step
    }


def score_table(
    rollouts: Sequence[Rollout] | Rollouts, seeds: Sequence[int], metrics: Sequence[Metric] = ()
) -> Array:
    """[rollouts, seeds], with NaN for none. By default, of the metric that each is scored by."""
    own = metrics or [one.metric for one in rollouts]
    rows = (one.by_seed(metric) for one, metric in zip(rollouts, own, strict=True))
    return np.array([[row.get(seed, np.nan) for seed in seeds] for row in rows], dtype=float)


def skills_of(run: Rollouts, seeds: Sequence[int]) -> list[Skill]:
    """Its metric; each rate that the env reports; and without any rate, the starts that it solves."""
    metric, scores = run.metric, score_table(run, seeds)
    skills = [Skill(metric.label, metric, run[0].measures.within(metric), scores)]
    rates = [{one.name: one for one in own if one.is_rate} for own in run.all_metrics(replay=False)]
    for name in (name for name in rates[0] if all(name in own for own in rates)):
        values = score_table(run, seeds, [own[name] for own in rates])
        is_new = not any(np.array_equal(values, skill.values, equal_nan=True) for skill in skills)
        if is_new and {0, 1} <= set(values.flat) and len(skills) <= _MOST_RATES:
            skills.append(Skill(rates[0][name].label, rates[0][name], RATE, values))
    if not any(skill.metric.is_rate for skill in skills) and not np.isnan(scores).all():
        # From all episodes together, so that the bar favours no checkpoint.
        poor, good = np.nanquantile(metric.sign * scores, (0.05, 0.95))
        if good > poor:
            bar = round(poor + _BAR * (good - poor), 1 - math.floor(math.log10(good - poor)))
            solved = np.where(np.isnan(scores), np.nan, metric.sign * scores >= bar)
            name = f"the share of starts with {metric.label} {metric.sign * bar + 0:,g} or better"
            skills.append(Skill(name, replace(metric, is_rate=True, lower_is_better=False), RATE, solved))
    return skills


def turns_of(run: Rollouts, seeds: Sequence[int], skills: Sequence[Skill]) -> Iterator[Turn]:
    """Each pair of checkpoints is a test: a run that stands still has a turn at most 5% of the time.

    A long run has so many pairs that none could pass, so half the risk goes to a few evenly spaced ones.
    """
    landmarks = set(np.linspace(0, len(run) - 1, _LANDMARKS).round().astype(int).tolist())
    families = len(skills) * (1 if len(run) == len(landmarks) else 2)

    def turn_of(skill: Skill, early: int, late: int) -> Turn | None:
        among = len(landmarks) if {early, late} <= landmarks else len(run)
        return _turn(run, seeds, skill, families * math.comb(among, 2), early, late)

    for skill in skills:
        between = partial(turn_of, skill)
        turns: list[tuple[int, int, Turn]] = []
        for late in range(1, len(run)):
            earlier = reversed(range(turns[-1][1] if turns else 0, late))
            if found := next(
                ((early, late, one) for early in earlier if (one := between(early, late))), None
            ):
                turns.append(found)
                # One climb through several checkpoints is one turn.
                if len(turns) > 1 and turns[-2][1] == found[0] and turns[-2][2].is_gain == found[2].is_gain:
                    whole = between(turns[-2][0], late)
                    turns[-2:] = [(turns[-2][0], late, whole)] if whole else turns[-2:]
        yield from (turn for _, _, turn in turns)


def _turn(
    run: Rollouts, seeds: Sequence[int], skill: Skill, comparisons: int, early: int, late: int
) -> Turn | None:
    shared = ~np.isnan(skill.values[early] + skill.values[late])
    old, new = skill.values[early][shared], skill.values[late][shared]
    # However steady the differences, so few that all could fall one way by chance show nothing.
    if 0.5 ** (int((old != new).sum()) - 1) > 0.05 / comparisons:
        return None
    found = paired_change(new, old, comparisons=comparisons, looks=run.looks, within=skill.within)
    if not is_decided(found):
        return None
    moves = np.sign(found.value) * (new - old)
    return Turn(
        skill=skill.name,
        metric=skill.metric,
        before=run[early],
        after=run[late],
        levels=(float(old.mean()), float(new.mean())),
        difference=found,
        seeds=tuple(np.array(seeds)[shared][np.argsort(-moves, kind="stable")[: (moves > 0).sum()]].tolist()),
    )
