"""The probability of improvement: how often a run of one algorithm beats a run of another."""

import math

import numpy as np

from rollscope.formats.logs.series import Floats
from rollscope.stats.aggregates import RESAMPLES, Strata, resample_indices
from rollscope.stats.intervals import Estimate, t_quantile
from rollscope.stats.methods import IntervalMethod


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
