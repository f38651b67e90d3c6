"""One algorithm against another: the probability of improvement, and tests corrected for their number."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.formats.logs.series import Floats
from rollscope.stats.aggregates import RESAMPLES, Sampling, Strata, resample_indices
from rollscope.stats.intervals import Estimate, t_quantile
from rollscope.stats.methods import IntervalMethod

POWER = 0.8
MOST_SEEDS = 100


@dataclass(frozen=True, kw_only=True)
class Side:
    sampling: Sampling
    seeds: int


def p_value(first: Side, second: Side) -> float:
    """Welch's two-sided test of the difference between two statistics."""
    from scipy.special import stdtr

    difference = abs(first.sampling.value - second.sampling.value)
    variances = [side.sampling.standard_error**2 for side in (first, second)]
    if not sum(variances):
        # With no spread to judge by, the evidence is the chance that the seeds fell apart so cleanly.
        return 2 / math.comb(first.seeds + second.seeds, first.seeds) if difference else 1.0
    freedom = 1 / sum(
        (variance / sum(variances)) ** 2 / side.sampling.degrees_of_freedom
        for variance, side in zip(variances, (first, second), strict=True)
    )
    return float(2 * stdtr(freedom, -difference / math.sqrt(sum(variances))))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values. Accepting those under α errs, anywhere at all, at most α of the time.

    >>> holm([0.04, 0.01, 0.03])
    [0.06, 0.03, 0.06]
    """
    adjusted, running = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        running = max(running, min(1.0, p_values[index] * (len(p_values) - rank)))
        adjusted[index] = running
    return adjusted


def seeds_to_settle(first: Side, second: Side, level: float) -> int | None:
    """How many seeds each needs for an 80% chance to pass at `level`, if gap and spread stay as they are.

    None where that is more than `MOST_SEEDS`.
    """
    from scipy.special import stdtrit

    difference = abs(first.sampling.value - second.sampling.value)
    per_seed = [side.sampling.standard_error**2 * side.seeds for side in (first, second)]
    variance = sum(per_seed)

    def is_enough(seeds: int) -> bool:
        if not variance:
            return 2 / math.comb(2 * seeds, seeds) <= level
        freedom = (seeds - 1) / sum((part / variance) ** 2 for part in per_seed)
        needed = stdtrit(freedom, 1 - level / 2) + stdtrit(freedom, POWER)
        return bool(difference / math.sqrt(variance / seeds) >= needed)

    counts = range(min(first.seeds, second.seeds) + 1, MOST_SEEDS + 1)
    if not difference or not counts or not is_enough(MOST_SEEDS):
        return None
    return counts[bisect_left(counts, True, key=is_enough)]


def probability_of_improvement(
    first: Strata,
    second: Strata,
    *,
    method: IntervalMethod = "t",
    confidence: float = 0.95,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Estimate:
    """P(first > second) on a task drawn at random, with ties as half. Both list the same tasks in order.

    Any method but `percentile` gives a score interval, which stays open when every run of one beats every
    run of the other. A bootstrap then reports certainty, even from two seeds.
    """
    wins = [_wins(ours, theirs) for ours, theirs in zip(first, second, strict=True)]
    value = float(np.mean([table.mean() for table in wins]))
    shapes = np.array([table.shape for table in wins])
    runs = int(shapes.sum())
    if shapes.min() < 2:
        return Estimate(value, None, None, runs)
    if method == "percentile":
        tails = ((1 - confidence) / 2, (1 + confidence) / 2)
        low, high = np.quantile(_replicates(wins, resamples, seed), tails)
    else:
        low, high = _score_interval(value, shapes[:, 0], shapes[:, 1], confidence)
    return Estimate(value, float(low), float(high), runs)


def improvement_p_value(first: Strata, second: Strata) -> float:
    """Two-sided, against a probability of one half: a Mann-Whitney test over tasks, in its normal form."""
    wins = [_wins(ours, theirs) for ours, theirs in zip(first, second, strict=True)]
    excess = sum(table.mean() - 0.5 for table in wins)
    variance = sum((sum(table.shape) + 1) / (12 * table.size) for table in wins)
    return math.erfc(abs(excess) / math.sqrt(2 * variance))


def _wins(ours: Floats, theirs: Floats) -> Floats:
    return np.asarray((np.sign(np.sort(ours)[:, None] - np.sort(theirs)) + 1) / 2)


def _replicates(wins: list[Floats], resamples: int, seed: int) -> Floats:
    """A resample only changes how often each run counts, so it is a weighted sum of the same wins."""
    sizes = tuple(size for table in wins for size in table.shape)
    runs = sum(sizes)
    drawn = resample_indices(sizes, resamples, seed) + runs * np.arange(resamples)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=resamples * runs).reshape(resamples, runs).astype(float)
    parts = np.split(counts, np.cumsum(sizes)[:-1], axis=1)
    total = np.zeros(resamples)
    for table, ours, theirs in zip(wins, parts[::2], parts[1::2], strict=True):
        total += np.einsum("rn,rn->r", ours @ table, theirs) / table.size
    return total / len(wins)


def _score_interval(value: float, ours: Floats, theirs: Floats, confidence: float) -> tuple[float, float]:
    """Every probability whose own sampling error reaches the one observed (Newcombe, 2006)."""
    single = float(np.mean(1 / (ours * theirs))) / len(ours)
    shared = float(np.mean(((ours + theirs) / 2 - 1) / (ours * theirs))) / len(ours)
    z = t_quantile(confidence, math.inf)

    def limit(outside: float) -> float:
        inside = value
        for _ in range(40):
            p = (inside + outside) / 2
            variance = p * (1 - p) * (single + shared * ((1 - p) / (2 - p) + p / (1 + p)))
            inside, outside = (p, outside) if (p - value) ** 2 <= z**2 * variance else (inside, p)
        return inside

    return limit(0.0), limit(1.0)
