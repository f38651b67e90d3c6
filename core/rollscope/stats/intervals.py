"""An estimate with its interval and sample size, and intervals for a mean."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rollscope.errors import UsageError
from rollscope.stats.ranges import UNBOUNDED, Range
from rollscope.wording import counted, number_text


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    """None, like `high`, where the sample is too small, or too uniform, to give an interval."""
    high: float | None
    n: int


def t_quantile(confidence: float, degrees_of_freedom: float) -> float:
    """How many standard errors a two-sided Student interval reaches to each side."""
    from scipy.special import stdtrit

    if not 0 < confidence < 1:
        raise UsageError(f"The confidence is {confidence}. Give a number between 0 and 1, such as 0.95.")
    return float(stdtrit(degrees_of_freedom, (1 + confidence) / 2))


def student_interval(values: ArrayLike, confidence: float = 0.95) -> Estimate:
    """The mean of independent values, with Student's interval. A single value gets no interval.

    >>> found = student_interval([1, 2, 3])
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


def mean_interval(values: ArrayLike, confidence: float = 0.95, *, within: Range = UNBOUNDED) -> Estimate:
    """The mean of independent scores, with an interval that allows for skew and stays `within` the possible.

    It is Student's, stretched to hold what one more extreme score could do: see `Range.extremes`. Equal
    scores with no known range get no interval, since nothing says how far the next could be.

    >>> found = mean_interval([500] * 20, within=Range(1, 500))
    >>> round(found.low), found.high
    (416, 500.0)
    """
    sample = np.asarray(values, dtype=float).ravel()
    student, within = student_interval(sample, confidence), within.holding(sample)
    worst, best = within.extremes(sample)
    if student.low is None or student.high is None or worst == best:
        return Estimate(student.value, None, None, student.n)
    tail = (1 - confidence) / 2
    low = min(student.low, _reweighted_mean(np.append(sample, worst), tail))
    high = max(student.high, _reweighted_mean(np.append(sample, best), 1 - tail))
    return Estimate(student.value, max(low, within.low), min(high, within.high), student.n)


def _reweighted_mean(scores: NDArray[np.float64], quantile: float) -> float:
    """A quantile of the mean under the Bayesian bootstrap, from the beta distribution with its moments.

    For scores of two values that is exact, and with the extra score it is Clopper and Pearson's limit.
    """
    from scipy.special import betaincinv

    low, span = float(scores.min()), float(np.ptp(scores))
    if not span:
        return low
    shares = (scores - low) / span
    mean = shares.mean()
    weight = mean * (1 - mean) * (len(shares) + 1) / shares.var() - 1
    return low + span * float(betaincinv(mean * weight, (1 - mean) * weight, quantile))


def interval_text(estimate: Estimate, unit: str) -> str:
    """
    >>> interval_text(Estimate(5, 4, 6, 20), "episode"), interval_text(Estimate(5, None, None, 1), "seed")
    ('(95% interval 4 to 6, 20 episodes)', '(1 seed)')
    """
    sample = counted(estimate.n, unit)
    if estimate.low is None:
        return f"({sample})" if estimate.n == 1 or not math.isfinite(estimate.value) else f"(in all {sample})"
    if estimate.low == estimate.high:
        return f"(in all {sample})"
    return f"(95% interval {number_text(estimate.low)} to {number_text(estimate.high)}, {sample})"


def difference_text(difference: Estimate, sample: str, confidence: float = 0.95) -> str:
    """
    >>> difference_text(Estimate(5, 4, 6, 20), "20 episodes")
    '5 (95% interval 4 to 6, 20 episodes)'
    """
    value, low, high = map(number_text, (difference.value, difference.low, difference.high))
    if difference.low is None:
        return f"{value} ({sample})"
    if difference.low == difference.high:
        return f"{value} (in all {sample})"
    return f"{value} ({100 * confidence:g}% interval {low} to {high}, {sample})"
