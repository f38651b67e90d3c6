"""The bad tail of a distribution of returns."""

import math
from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError


@dataclass(frozen=True)
class Risk:
    mean: float
    var: float
    """Value at risk: the ascending sample at index floor(α·n)."""
    cvar: float
    """The mean of the samples before that index; the worst sample where there are none."""
    n: int


def tail_size(n: int, alpha: float) -> int:
    """floor(α·n), safe from products such as 0.29 * 100 = 28.999..."""
    if not 0 < alpha < 1:
        raise UsageError(f"α must lie between 0 and 1, not {alpha}. For a 95% bound, give 0.05.")
    return min(math.floor(alpha * n + 1e-9), n - 1)


def risk(samples: Array, alpha: float) -> Risk:
    ordered = np.sort(np.asarray(samples, dtype=np.float64))
    tail = tail_size(len(ordered), alpha)
    var, cvar = float(ordered[tail]), float(ordered[: max(tail, 1)].mean())
    return Risk(float(ordered.mean()), var, cvar, len(ordered))
