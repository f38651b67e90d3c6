"""An estimate with its interval and sample size, and Student's interval for a mean."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rollscope.errors import UsageError


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    """None, like `high`, where the sample is too small to give an interval."""
    high: float | None
    n: int


def t_quantile(confidence: float, degrees_of_freedom: float) -> float:
    """How many standard errors a two-sided Student interval reaches to each side."""
    from scipy.special import stdtrit

    if not 0 < confidence < 1:
        raise UsageError(f"The confidence is {confidence}. Give a number between 0 and 1, such as 0.95.")
    return float(stdtrit(degrees_of_freedom, (1 + confidence) / 2))


def mean_interval(values: ArrayLike, confidence: float = 0.95) -> Estimate:
    """The mean of independent values, with Student's interval. A single value gets no interval.

    >>> found = mean_interval([1, 2, 3])
    >>> found.value, round(found.high, 2), found.n
    (2.0, 4.48, 3)
    """
    sample = np.asarray(values, dtype=float).ravel()
    if sample.size == 0:
        raise UsageError("There are no values to average. Run at least one episode.")
    mean = float(sample.mean())
    if sample.size == 1 or not math.isfinite(mean):
        return Estimate(mean, None, None, sample.size)
    reach = t_quantile(confidence, sample.size - 1) * float(sample.std(ddof=1)) / math.sqrt(sample.size)
    return Estimate(mean, mean - reach, mean + reach, sample.size)
