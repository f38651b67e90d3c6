"""Whether a checkpoint's fresh episodes agree with the ones that its run logged."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.intervals import t_quantile

CONFIDENCE = 0.99
TOLERANCE = 0.05


def allowed_gap(fresh: ArrayLike, logged: ArrayLike) -> float:
    """The largest difference of means that still counts as a match.

    It is the larger of the sampling error and 5% of the logged mean, which a simulator's version alone
    can explain. The error is that of a two-sample t test at 99%. Variances are pooled, because the
    hypothesis is that both samples come from one policy; with the few episodes that runs log, Welch's
    test could hardly ever fail.
    """
    first, second = np.asarray(fresh, dtype=float), np.asarray(logged, dtype=float)
    tolerance = TOLERANCE * abs(float(second.mean()))
    freedom = first.size + second.size - 2
    if freedom < 2:
        return tolerance
    variance = (first.size * first.var() + second.size * second.var()) / freedom
    error = math.sqrt(variance * (1 / first.size + 1 / second.size))
    return max(tolerance, t_quantile(CONFIDENCE, freedom) * error)
