"""Whether one policy is worse than another, from episodes that share their start states."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.intervals import Estimate, mean_interval

Change = Literal["worse", "better", "not worse"]


def paired_difference(
    new: ArrayLike, reference: ArrayLike, *, confidence: float = 0.95, comparisons: int = 1
) -> Estimate:
    """The mean of `new - reference`, seed by seed, with Student's interval.

    Bonferroni's correction widens it, so that the intervals of all `comparisons` hold together.
    """
    differences = np.asarray(new, dtype=float) - np.asarray(reference, dtype=float)
    return mean_interval(differences, 1 - (1 - confidence) / comparisons)


def judge_change(difference: Estimate, tolerance: float = 0.0) -> Change:
    """Worse only if the whole interval lies more than `tolerance` below zero."""
    if difference.high is not None and difference.high < -tolerance:
        return "worse"
    return "better" if difference.low is not None and difference.low > 0 else "not worse"
