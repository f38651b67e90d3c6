"""Correlations with Fisher intervals. What cannot be computed is None, never 0.

`clusters` gives each point's cluster, such as the policy that played the episode. Points of one cluster
resemble each other, so they count for less. With a single cluster, the interval is about that one alone.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from rollscope.episode import Array

MIN_POINTS = 3
# Sums of equal float32 rewards differ by about this much, and such dust must not be ranked.
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Correlation:
    value: float | None
    """None with fewer than three points, or where either side is constant."""
    low: float | None = None
    high: float | None = None
    n: int

    def __str__(self) -> str:
        value, low, high = map(correlation_text, (self.value, self.low, self.high))
        return value if self.low is None else f"{value} ({low} to {high})"

    @property
    def brief(self) -> str:
        """The value alone."""
        return correlation_text(self.value)


def correlation_text(value: float | None) -> str:
    """Only a perfect correlation is written as 1.00."""
    if value is None:
        return "undefined"
    nearly_perfect = 0.995 <= abs(value) < 1 - 1e-9
    return f"{math.copysign(min(abs(value), 0.999), value):.3f}" if nearly_perfect else f"{value:.2f}"


def is_constant(values: Array) -> bool:
    return len(values) == 0 or bool(np.ptp(values) <= _ROUNDING * np.max(np.abs(values)))


def ranks(values: Array) -> Array:
    """1 for the smallest; ties share their mean rank."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[group])


def pearson(x: Array, y: Array, confidence: float = 0.95, *, clusters: Array | None = None) -> Correlation:
    """Pairs with a missing (NaN) side are left out, here and in the other correlations."""
    clusters, x, y = _complete(clusters, x, y)
    if not _defined(x, y):
        return Correlation(value=None, n=len(x))
    return _with_interval(_product_moment(x, y), len(x), _effective_size(clusters, x, y), 1.0, 3, confidence)


def spearman(x: Array, y: Array, confidence: float = 0.95, *, clusters: Array | None = None) -> Correlation:
    """The interval takes Bonett and Wright's variance, (1 + ρ²/2) / (n - 3)."""
    clusters, x, y = _complete(clusters, x, y)
    if not _defined(x, y):
        return Correlation(value=None, n=len(x))
    x, y = ranks(x), ranks(y)
    rho = _product_moment(x, y)
    return _with_interval(rho, len(x), _effective_size(clusters, x, y), 1 + rho**2 / 2, 3, confidence)


def kendall(x: Array, y: Array, confidence: float = 0.95, *, clusters: Array | None = None) -> Correlation:
    """Tau-b. The interval takes Fieller's variance, 0.437 / (n - 4)."""
    from scipy.stats import kendalltau

    clusters, x, y = _complete(clusters, x, y)
    if not _defined(x, y):
        return Correlation(value=None, n=len(x))
    size = _effective_size(clusters, ranks(x), ranks(y))
    return _with_interval(float(kendalltau(x, y).statistic), len(x), size, 0.437, 4, confidence)


def partial_spearman(
    x: Array, y: Array, control: Array, confidence: float = 0.95, *, clusters: Array | None = None
) -> Correlation:
    """Spearman's correlation of what is left of x's and y's ranks once the control's are regressed out.

    A constant control explains nothing, which gives the plain correlation. A control that orders
    either side perfectly leaves nothing to correlate, which gives None.
    """
    clusters, x, y, control = _complete(clusters, x, y, control)
    if not _defined(x, y) or is_constant(control):
        return spearman(x, y, confidence, clusters=clusters)
    x, y, control = ranks(x), ranks(y), ranks(control)
    xy, xc, yc = (_product_moment(a, b) for a, b in ((x, y), (x, control), (y, control)))
    if max(abs(xc), abs(yc)) > 1 - 1e-12 or len(x) == MIN_POINTS:
        return Correlation(value=None, n=len(x))
    rho = float(np.clip((xy - xc * yc) / math.sqrt((1 - xc**2) * (1 - yc**2)), -1, 1))
    left = (side - control * shared * side.std() / control.std() for side, shared in ((x, xc), (y, yc)))
    return _with_interval(rho, len(x), _effective_size(clusters, *left), 1 + rho**2 / 2, 4, confidence)


def _effective_size(clusters: Array, *sides: Array) -> float:
    """How many independent points these are worth: n over Kish's design effect.

    The products of two sides are about as alike within a cluster as the sides' own intraclass correlations
    multiplied. Both are taken to be the larger, since few clusters estimate them poorly.
    """
    _, members, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    n, count = len(members), len(sizes)
    if count in (1, n):
        return n
    felt_size = float(sizes @ sizes) / n
    alike = 0.0
    for side in sides:
        means = np.bincount(members, side) / sizes
        between = sizes @ (means - side.mean()) ** 2 / (count - 1)
        within = ((side - means[members]) ** 2).sum() / (n - count)
        of_clusters = max(0.0, (between - within) * (count - 1) / (n - felt_size))
        alike = max(alike, of_clusters / (of_clusters + within))
    return n / (1 + (felt_size - 1) * alike**2)


def _complete(clusters: Array | None, *columns: Array) -> tuple[Array, ...]:
    members = np.zeros(len(columns[0])) if clusters is None else clusters
    table = np.array([members, *columns], dtype=np.float64)
    return tuple(table[:, np.isfinite(table).all(axis=0)])


def _defined(x: Array, y: Array) -> bool:
    return len(x) >= MIN_POINTS and not is_constant(x) and not is_constant(y)


def _product_moment(x: Array, y: Array) -> float:
    return float(np.corrcoef(x, y)[0, 1])


def _with_interval(
    value: float, n: int, size: float, variance: float, lost: int, confidence: float
) -> Correlation:
    if size <= lost + _ROUNDING:
        return Correlation(value=value, n=n)
    # Fisher's z is infinite at ±1, which would claim certainty from a handful of points. So a
    # perfect agreement is treated as half a swap of two neighbouring ranks short of perfect.
    limit = 1 - 6 / (size * (size**2 - 1))
    centre = math.atanh(value if abs(value) < 1 - 1e-12 else math.copysign(limit, value))
    reach = NormalDist().inv_cdf((1 + confidence) / 2) * math.sqrt(variance / (size - lost))
    low, high = math.tanh(centre - reach), math.tanh(centre + reach)
    return Correlation(value=value, low=min(low, value), high=max(high, value), n=n)
