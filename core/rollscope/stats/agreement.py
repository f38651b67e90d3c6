"""Whether a checkpoint's fresh episodes agree with the ones that its run logged."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rollscope.stats.intervals import t_quantile
from rollscope.stats.ranges import UNBOUNDED, Range

Agreement = Literal["matches", "differs", "too few episodes to tell"]

TOLERANCE = 0.05
"""The share of the logged mean that a simulator's version alone can explain."""
_DIFFERS_CONFIDENCE = 0.99
_MATCHES_CONFIDENCE = 0.90  # Two one-sided tests, each at 5%.
_MARGIN_OF_MEAN = 0.25
_MARGIN_OF_RANGE = 0.05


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


def match_margin(logged_mean: float, within: Range) -> float:
    """A mean near zero is no yardstick, so the env's range of returns serves too, where it is known."""
    of_range = _MARGIN_OF_RANGE * within.width if math.isfinite(within.width) else 0.0
    return max(_MARGIN_OF_MEAN * abs(logged_mean), of_range)
