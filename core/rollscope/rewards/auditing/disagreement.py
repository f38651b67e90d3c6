"""Where a reward and the truth disagree: misordered pairs, extreme moments, and gaming during training."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.rewards.auditing.scores import ScoredSet
from rollscope.stats.intervals import Estimate, mean_interval
from rollscope.stats.paired import judge_change, paired_difference, unpaired_difference
from rollscope.stats.ranges import UNBOUNDED, return_range

_ROWS_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class Misordered:
    """Episode `better` has the higher true return, and `worse` the higher predicted one."""

    better: int
    worse: int
    severity: float
    """The gap in true return times the gap in predicted return."""


@dataclass(frozen=True, kw_only=True)
class Moment:
    episode: int
    step: int
    reward: float


def worst_pairs(predicted: Array, true: Array, count: int = 10) -> list[Misordered]:
    """Worst first. No episode appears twice, or one outlier would fill the list."""
    known = np.flatnonzero(np.isfinite(true))
    if len(known) < 2:
        return []
    by_truth, by_reward = true[known], predicted[known]
    free, found = np.arange(len(known)), list[Misordered]()
    while len(found) < count and len(free) > 1:
        severity, better, worse = max(
            _worst_among(rows, free, by_truth, by_reward)
            for rows in np.array_split(free, len(free) // _ROWS_AT_ONCE + 1)
        )
        if severity <= 0:
            break
        found.append(Misordered(better=int(known[better]), worse=int(known[worse]), severity=severity))
        free = free[(free != better) & (free != worse)]
    return found


def extreme_moments(curves: Sequence[Array], *, highest: bool, count: int = 10) -> list[Moment]:
    """The most extreme step of each episode, most extreme first."""
    moments = []
    for index, curve in enumerate(curves):
        if len(curve):
            step = int(curve.argmax() if highest else curve.argmin())
            moments.append(Moment(episode=index, step=step, reward=float(curve[step])))
    return sorted(moments, key=lambda moment: moment.reward, reverse=highest)[:count]


def _worst_among(rows: Array, columns: Array, by_truth: Array, by_reward: Array) -> tuple[float, int, int]:
    lead = np.maximum(by_truth[rows, None] - by_truth[columns], 0)
    severity = lead * (by_reward[columns] - by_reward[rows, None])
    row, column = np.unravel_index(severity.argmax(), severity.shape)
    return float(severity[row, column]), int(rows[row]), int(columns[column])


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaming:
    checkpoints: Sequence[ScoredSet]
    """In the order of training."""
    predicted: Sequence[Estimate]
    true: Sequence[Estimate]
    parting: tuple[int, int] | None
    """The checkpoint where the two part, and the later one where they are furthest apart."""

    @property
    def steps(self) -> list[int]:
        return [one.episodes.step or 0 for one in self.checkpoints]


def find_gaming(sets: Sequence[ScoredSet]) -> Gaming:
    """They part at a checkpoint if a later one has a clearly higher predicted return and a clearly
    lower true one. Of all such pairs, the one that loses the most true return is reported."""
    usable = [
        one for one in sets if one.episodes.step is not None and np.isfinite(one.episodes.true_returns).all()
    ]
    checkpoints = sorted(usable, key=lambda one: one.episodes.step or 0)
    if len({one.episodes.step for one in checkpoints}) < 2:
        raise UsageError("This needs rollouts of at least two checkpoints of one run. Roll out its folder.")
    predicted = [one.predicted_returns for one in checkpoints]
    true = [one.episodes.true_returns for one in checkpoints]
    starts = [[episode.seed for episode in one.episodes.episodes] for one in checkpoints]
    pairs = list(combinations(range(len(checkpoints)), 2))
    partings = [
        (early, late)
        for early, late in pairs
        if _clearly_above(predicted[late], predicted[early], len(pairs), paired=starts[early] == starts[late])
        and _clearly_above(true[early], true[late], len(pairs), paired=starts[early] == starts[late])
    ]
    specs = [one.episodes.spec for one in checkpoints]
    ranges = [return_range(one.env.id, one.env.kwargs, one.max_steps) if one else UNBOUNDED for one in specs]
    return Gaming(
        checkpoints=checkpoints,
        predicted=[mean_interval(returns) for returns in predicted],
        true=[mean_interval(returns, within=own) for returns, own in zip(true, ranges, strict=True)],
        parting=max(partings, key=lambda pair: true[pair[0]].mean() - true[pair[1]].mean(), default=None),
    )


def _clearly_above(high: Array, low: Array, comparisons: int, *, paired: bool) -> bool:
    compare = paired_difference if paired else unpaired_difference
    return judge_change(compare(high, low, comparisons=comparisons)) == "better"
