"""Compares sets of episodes: which is better, whether the best of many leads, and whether two agree."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Generic, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rollscope.episode import Array
from rollscope.stats.intervals import UNBOUNDED, Estimate, Range, student_interval, t_quantile

Change = Literal["worse", "better", "not worse"]
BySeed = Mapping[int, float]
Paired = Callable[..., Estimate]
"""Called as `paired_difference` is."""
Name = TypeVar("Name", bound=Hashable)
Agreement = Literal["matches", "differs", "too few episodes to tell"]
TOLERANCE = 0.05
"""The share of the logged mean that a simulator's version alone can explain."""
_DIFFERS_CONFIDENCE = 0.99
_MATCHES_CONFIDENCE = 0.90  # Two one-sided tests, each at 5%.
_MARGIN_OF_MEAN = 0.25
_MARGIN_OF_RANGE = 0.05


@dataclass(frozen=True, kw_only=True)
class Gap:
    """One side's mean score minus the other's."""

    difference: Estimate
    shared: bool
    """Whether it was taken seed by seed. If not, `difference.n` is the smaller side's count."""

    @property
    def is_clear(self) -> bool:
        """The first side is ahead beyond noise."""
        return judge_change(self.difference) == "better"


@dataclass(frozen=True)
class Lead(Generic[Name]):
    top: Name
    gaps: Mapping[Name, Gap]
    """From `top` down to each other, nearest first. The intervals allow for `top` having been picked."""

    @property
    def close(self) -> list[Name]:
        """Those that `top` cannot be told from. It leads only if there are none."""
        return [name for name, gap in self.gaps.items() if not gap.is_clear]


def paired_difference(
    new: ArrayLike, reference: ArrayLike, *, confidence: float = 0.95, comparisons: int = 1
) -> Estimate:
    """The mean of `new - reference`, seed by seed, with Student's interval.

    Bonferroni's correction widens it, so that the intervals of all `comparisons` hold together.
    """
    differences = np.asarray(new, dtype=float) - np.asarray(reference, dtype=float)
    risk = (1 - confidence) / comparisons
    found = student_interval(differences, 1 - risk)
    # With no spread to judge by, the evidence is the chance that every pair fell the same way.
    if found.value and not np.ptp(differences) and 0.5 ** (found.n - 1) > risk:
        return Estimate(found.value, None, None, found.n)
    return found


def unpaired_difference(
    first: ArrayLike, second: ArrayLike, *, confidence: float = 0.95, comparisons: int = 1
) -> Estimate:
    """As `paired_difference`, with Welch's interval for two independent samples."""
    ours, theirs = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    value, fewest = float(ours.mean() - theirs.mean()), min(len(ours), len(theirs))
    risk = (1 - confidence) / comparisons
    is_flat = not (np.ptp(ours) or np.ptp(theirs))
    if fewest < 2 or (is_flat and 2 / math.comb(len(ours) + len(theirs), fewest) > risk):
        return Estimate(value, None, None, fewest)
    return _welch(ours, theirs, risk)


def gap_between(
    first: BySeed,
    second: BySeed,
    *,
    confidence: float = 0.95,
    comparisons: int = 1,
    paired: Paired = paired_difference,
) -> Gap:
    """On the seeds that both have played. If those are fewer than two, on all that each has."""
    ours, theirs, shared = _comparable(first, second)
    compare = paired if shared else unpaired_difference
    difference = compare(ours, theirs, confidence=confidence, comparisons=comparisons)
    return Gap(difference=difference, shared=shared)


def find_lead(
    scores: Mapping[Name, BySeed], confidence: float = 0.95, paired: Paired = paired_difference
) -> Lead[Name]:
    """The highest scorer, and its gap to each other. Of equals, the first.

    Each of k has to pass k - 1 tests, each at 1 / (k - 1) of the risk and on one side only. So equal
    contenders yield a leader, whichever it is, at most `1 - confidence` of the time.
    """
    top, *challengers = scores
    for name in challengers:
        theirs, ours, _ = _comparable(scores[name], scores[top])
        if fmean(theirs) > fmean(ours):
            top = name
    gaps = {
        name: gap_between(
            scores[top], own, confidence=confidence, comparisons=len(challengers), paired=paired
        )
        for name, own in scores.items()
        if name != top
    }
    return Lead(top, dict(sorted(gaps.items(), key=lambda item: item[1].difference.value)))


def runs_are_ahead(ours: Sequence[BySeed], theirs: Sequence[BySeed], comparisons: int = 1) -> bool:
    """Whether one method's training runs beat another's, each run scored episode by episode.

    The gap has to outlast the luck of the episodes and, where there are several runs, that of training.
    """
    seeds = sorted(set.intersection(*(set(run) for run in (*ours, *theirs))))
    if len(seeds) < 2:
        return False
    first, second = (np.array([[run[seed] for seed in seeds] for run in side]) for side in (ours, theirs))
    gaps = [paired_difference(first.mean(axis=0), second.mean(axis=0), comparisons=comparisons)]
    if min(len(first), len(second)) > 1:
        gaps.append(_welch(first.mean(axis=1), second.mean(axis=1), 0.05 / comparisons))
    elif max(len(first), len(second)) > 1:
        gaps.append(student_interval(first.mean(axis=1) - second.mean(axis=1), 1 - 0.05 / comparisons))
    return all(judge_change(gap) == "better" for gap in gaps)


def judge_change(difference: Estimate, tolerance: float = 0.0) -> Change:
    """Worse only if the whole interval lies more than `tolerance` below zero."""
    if difference.high is not None and difference.high < -tolerance:
        return "worse"
    return "better" if difference.low is not None and difference.low > 0 else "not worse"


def _welch(first: NDArray[np.float64], second: NDArray[np.float64], risk: float) -> Estimate:
    sizes = np.array([len(first), len(second)])
    parts = np.array([np.var(side - side[0], ddof=1) for side in (first, second)]) / sizes
    value, reach = float(first.mean() - second.mean()), 0.0
    if parts.any():
        freedom = 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum()
        reach = t_quantile(1 - risk, freedom) * math.sqrt(parts.sum())
    return Estimate(value, value - reach, value + reach, int(sizes.min()))


def _comparable(first: BySeed, second: BySeed) -> tuple[Sequence[float], Sequence[float], bool]:
    seeds = sorted(first.keys() & second.keys())
    if len(seeds) < 2:
        return list(first.values()), list(second.values()), False
    return [first[seed] for seed in seeds], [second[seed] for seed in seeds], True


def share_kept(own: Array, mixed: Array, floor: Array) -> Estimate | None:
    """(mixed - floor) / (own - floor) of the means, where each array has one return per start state.

    The interval is the delta method's for a ratio of paired means. None unless `own` is clearly above
    `floor`, since the ratio then means nothing.
    """
    gain, left = own - floor, mixed - floor
    gained = paired_difference(own, floor)
    if gained.low is None or gained.low <= 0:
        return None
    share = float(np.mean(left)) / gained.value
    return student_interval(share + (left - share * gain) / gained.value)


def judge_agreement(fresh: ArrayLike, logged: ArrayLike, within: Range = UNBOUNDED) -> Agreement:
    """Both `differs` and `matches` have to be shown; what is left is too few episodes to tell.

    They differ if the gap between the means is beyond both `TOLERANCE` and a two-sample t test. Variances
    are pooled, because the hypothesis is that both samples come from one policy; with the few episodes that
    runs log, Welch's test could hardly ever fail. They match if the gap's whole interval is within
    `match_margin`, and the gap itself within half of it.
    """
    first, second = np.asarray(fresh, dtype=float), np.asarray(logged, dtype=float)
    freedom = first.size + second.size - 2
    if first.size < 2:
        return "too few episodes to tell"
    gap = abs(float(first.mean() - second.mean()))
    variance = (first.size * first.var() + second.size * second.var()) / freedom
    error = math.sqrt(variance * (1 / first.size + 1 / second.size))
    if not gap <= max(TOLERANCE * abs(second.mean()), t_quantile(_DIFFERS_CONFIDENCE, freedom) * error):
        return "differs"
    # A steady log must not vouch for erratic fresh episodes, nor the reverse.
    unpooled = math.sqrt(sum(side.var(ddof=1) / side.size for side in (first, second) if side.size > 1))
    reach = t_quantile(_MATCHES_CONFIDENCE, freedom) * max(error, unpooled)
    margin = match_margin(float(second.mean()), within.holding(second))
    return "matches" if gap + max(gap, reach) <= margin else "too few episodes to tell"


def judge_against_mean(fresh: ArrayLike, logged: float, within: Range = UNBOUNDED) -> Agreement:
    """For a log that keeps neither its episodes nor their number, so that only a wide gap can be shown.

    They differ if the gap is beyond `match_margin`, and beyond chance had the log's mean been of a single
    episode. They match as in `judge_agreement`, with the logged mean taken as it stands.
    """
    returns = np.asarray(fresh, dtype=float)
    if returns.size < 2:
        return "too few episodes to tell"
    gap, margin = abs(float(returns.mean()) - logged), match_margin(logged, within.holding([logged]))
    if gap > margin and judge_agreement(returns, [logged]) == "differs":
        return "differs"
    reach = t_quantile(_MATCHES_CONFIDENCE, returns.size - 1) * returns.std(ddof=1) / math.sqrt(returns.size)
    return "matches" if gap + max(gap, reach) <= margin else "too few episodes to tell"


def match_margin(logged_mean: float, within: Range) -> float:
    """A mean near zero is no yardstick, so the env's range of returns serves too, where it is known."""
    of_range = _MARGIN_OF_RANGE * within.width if math.isfinite(within.width) else 0.0
    return max(_MARGIN_OF_MEAN * abs(logged_mean), of_range)
