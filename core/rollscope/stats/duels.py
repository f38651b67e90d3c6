"""Tests of one algorithm against another, corrected for how many are made at once."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.stats.aggregates import Sampling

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
