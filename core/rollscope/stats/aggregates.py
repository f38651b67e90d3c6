"""Aggregates over training seeds and tasks, with intervals and bands that hold at a handful of seeds.

Scores come as `strata`: one array for each task, with one score for each training seed. The statistics
are those of Agarwal et al. (2021). Where tasks have different numbers of seeds, each task counts equally.

Over several tasks, only the limits of their scores stretch an interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rollscope.formats.logs.series import Floats, Series
from rollscope.stats.intervals import UNBOUNDED, Estimate, Range, mean_interval, t_quantile
from rollscope.stats.methods import IntervalMethod, Statistic

Strata = Sequence[Floats]
Sizes = tuple[int, ...]

RESAMPLES = 2_000
OPTIMAL_SCORE = 1.0
_FAR = 1e150  # Stands for an open end, where infinity times a weight of zero would be NaN.
_BAND_RESAMPLES = 500  # Enough for a band that is only looked at.


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """A statistic, and how much it would vary with other seeds."""

    value: float
    standard_error: float
    degrees_of_freedom: float


def point_estimate(strata: Strata, statistic: Statistic) -> float:
    """
    >>> point_estimate([np.array([0.0, 1.0, 2.0, 6.0, 100.0])], "iqm")
    3.0
    """
    scores, sizes = _pooled(strata)
    return float(_statistic(scores[None], sizes, statistic)[0])


def estimate(
    strata: Strata,
    statistic: Statistic = "iqm",
    *,
    method: IntervalMethod = "t",
    confidence: float = 0.95,
    within: Sequence[Range] = (),
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Estimate:
    """The statistic with its interval. There is none if any task has a single seed.

    Args:
        method: `t` is the statistic ± Student's t × its standard error, stretched as `mean_interval`
            is. `percentile` is the plain stratified bootstrap, which is too narrow at few
            seeds. `stderr` is ± one standard error. `spread` is the 10th to the 90th percentile of the runs.
        within: each task's possible scores. No interval leaves what they allow.
    """
    scores, sizes = _pooled(strata)
    value = float(_statistic(scores[None], sizes, statistic)[0])
    if min(sizes) < 2:
        return Estimate(value, None, None, len(scores))
    ranges = [own.holding(task) for own, task in zip(within or [UNBOUNDED] * len(sizes), strata, strict=True)]
    if method == "spread":
        singles = _statistic(scores[:, None], (1,), statistic)
        low, high = np.quantile(singles, (0.1, 0.9))
    elif method == "percentile":
        replicates = _statistic(scores[resample_indices(sizes, resamples, seed)], sizes, statistic)
        low, high = np.quantile(replicates, ((1 - confidence) / 2, (1 + confidence) / 2))
    else:
        error, freedom = _standard_error(scores, sizes, statistic, resamples, seed)
        reach = error * (t_quantile(confidence, freedom) if method == "t" else 1)
        low, high = value - reach, value + reach
        if method == "t":
            extremes = np.array([own.extremes(task) for own, task in zip(ranges, strata, strict=True)])
            # Seeds that do not vary say nothing of how far another might be, unless a known range does.
            if not error and not np.ptp(extremes, axis=1).any():
                return Estimate(value, None, None, len(scores))
            seen = np.array([(task.min(), task.max()) for task in strata])
            if len(sizes) == 1 and statistic != "optimality_gap" and not _cut(sizes, statistic):
                found = mean_interval(scores, confidence, within=ranges[0])
                return replace(found, value=value)
            if len(sizes) == 1 or not error or (extremes != seen).any():
                tails = ((1 - confidence) / 2, (1 + confidence) / 2)
                limits = [
                    np.quantile(_reweighted(scores, sizes, statistic, more), tails) for more in extremes.T
                ]
                low, high = min(low, np.min(limits)), max(high, np.max(limits))
        ends = np.repeat([(own.low, own.high) for own in ranges], sizes, axis=0).T.clip(-_FAR, _FAR)
        floor, ceiling = sorted(_statistic(ends, sizes, statistic))
        low, high = min(value, max(low, floor)), max(value, min(high, ceiling))
    return Estimate(value, float(low), float(high), len(scores))


def sampling(strata: Strata, statistic: Statistic, *, seed: int = 0) -> Sampling:
    """Needs two seeds or more on every task."""
    error, freedom = _standard_error(*_pooled(strata), statistic, RESAMPLES, seed)
    return Sampling(value=point_estimate(strata, statistic), standard_error=error, degrees_of_freedom=freedom)


@lru_cache(maxsize=8)
def resample_indices(sizes: Sizes, resamples: int, seed: int) -> NDArray[np.int32]:
    """Shape (resamples, runs): each task's runs, drawn again with replacement from that task alone."""
    counts, firsts = np.repeat(sizes, sizes), np.repeat(_firsts(sizes), sizes)
    draws = np.random.default_rng(seed).random((resamples, sum(sizes)))
    indices: NDArray[np.int32] = (draws * counts + firsts).astype(np.int32)
    indices.flags.writeable = False
    return indices


def task_means(scores: Floats, sizes: Sizes) -> Floats:
    """From shape (..., runs) to (..., tasks)."""
    return np.asarray(np.add.reduceat(scores, _firsts(sizes), axis=-1) / sizes)


def _cut(sizes: Sizes, statistic: Statistic) -> int:
    """How many of the pooled runs the statistic ignores at each end."""
    if statistic == "median" and len(sizes) == 1:
        return (sizes[0] - 1) // 2
    return sum(sizes) // 4 if statistic == "iqm" else 0


def _reweighted(scores: Floats, sizes: Sizes, statistic: Statistic, more: Floats) -> Floats:
    """The statistic under the Bayesian bootstrap, with one more run, which the tasks share as `more`."""
    scores, weights = np.insert(scores, np.cumsum(sizes), more), _random_weights(sizes)
    if statistic == "optimality_gap":
        scores = _shortfall(scores)
    if statistic == "median" and len(sizes) > 1:
        firsts = _firsts(tuple(size + 1 for size in sizes))
        return np.asarray(np.median(np.add.reduceat(weights * scores, firsts, axis=1), axis=1))
    order, share = np.argsort(scores), _cut(sizes, statistic) / sum(sizes)
    edges = (weights[:, order].cumsum(axis=1) / len(sizes)).clip(share, 1 - share)
    # Measured from the middle score, a sample that ignores all the others gives exactly that one.
    middle = np.median(scores)
    kept = np.diff(edges, axis=1, prepend=share) / (1 - 2 * share)
    return np.asarray(middle + kept @ (scores[order] - middle))


@lru_cache(maxsize=16)
def _random_weights(sizes: Sizes) -> Floats:
    """Shape (resamples, runs + tasks): Dirichlet weights for each task's runs, then for its extra one."""
    rng = np.random.default_rng(0)
    return np.hstack([rng.dirichlet([1] * size + [1 / len(sizes)], RESAMPLES) for size in sizes])


def _pooled(strata: Strata) -> tuple[Floats, Sizes]:
    # Sorted, so that the order in which runs were found cannot move an interval.
    return np.concatenate([np.sort(task) for task in strata], dtype=float), tuple(map(len, strata))


def _firsts(sizes: Sizes) -> NDArray[np.int64]:
    return np.cumsum((0, *sizes[:-1]))


def _statistic(samples: Floats, sizes: Sizes, statistic: Statistic) -> Floats:
    """From shape (samples, runs) to (samples,)."""
    if statistic == "iqm":
        return _interquartile_mean(samples, sizes)
    if statistic == "median" and len(sizes) == 1:  # The median of one task's mean would be that mean.
        return np.asarray(np.median(samples, axis=1))
    if statistic == "optimality_gap":
        samples = _shortfall(samples)
    means = task_means(samples, sizes)
    return np.asarray(np.median(means, axis=1) if statistic == "median" else means.mean(axis=1))


def _shortfall(scores: Floats) -> Floats:
    return np.maximum(OPTIMAL_SCORE - scores, 0)


def _interquartile_mean(samples: Floats, sizes: Sizes) -> Floats:
    runs = samples.shape[1]
    cut = runs // 4
    if len(set(sizes)) == 1:
        return np.asarray(np.sort(samples, axis=1)[:, cut : runs - cut].mean(axis=1))
    order = np.argsort(samples, axis=1)
    weights = np.repeat(runs / len(sizes) / np.array(sizes), sizes)[order]
    kept = np.diff(np.clip(weights.cumsum(axis=1), cut, runs - cut), axis=1, prepend=cut)
    return np.asarray((np.take_along_axis(samples, order, axis=1) * kept).sum(axis=1) / (runs - 2 * cut))


def _standard_error(
    scores: Floats, sizes: Sizes, statistic: Statistic, resamples: int, seed: int
) -> tuple[float, float]:
    """The standard error, and its Welch-Satterthwaite degrees of freedom."""
    counts = np.array(sizes)
    if statistic == "optimality_gap":
        scores, statistic = _shortfall(scores), "mean"
    # Measured from each task's first score, identical seeds have a variance of exactly zero.
    offsets = scores - np.repeat(scores[_firsts(sizes)], sizes)
    deviations = offsets - np.repeat(task_means(offsets, sizes), sizes)
    of_means = task_means(deviations**2, sizes) / counts  # What a bootstrap finds for each task's mean.
    is_mean = {"mean": True, "median": len(sizes) == 2 or len(scores) == 2, "iqm": len(scores) < 4}[statistic]
    if is_mean or not of_means.any():
        shares = of_means / len(sizes) ** 2
    elif len(sizes) == 1:
        replicates = _statistic(scores[resample_indices(sizes, resamples, seed)], sizes, statistic)
        shares = replicates.var(keepdims=True)
    else:
        indices = resample_indices(sizes, resamples, seed)
        replicates = _statistic(scores[indices], sizes, statistic)
        replicates -= replicates.mean()
        # Each task's part in the variance is what its resampled mean explains of the statistic.
        covariances = replicates @ task_means(deviations[indices], sizes) / resamples
        parts = np.divide(covariances**2, of_means, out=np.zeros(len(sizes)), where=of_means > 0)
        shares = parts * (replicates.var() / parts.sum() if parts.any() else 0)
    # Resampling n seeds understates their variance by (n - 1) / n.
    shares = shares * counts / (counts - 1)
    variance = float(shares.sum())
    if variance == 0:
        return 0.0, float(counts.min() - 1)
    return math.sqrt(variance), float(1 / ((shares / variance) ** 2 / (counts - 1)).sum())


@dataclass(frozen=True, kw_only=True)
class Band:
    """All have shape (points,). NaN stands where there is no value, or no interval."""

    x: Floats
    value: Floats
    low: Floats
    high: Floats
    runs: NDArray[np.int64]


def shared_grid(curves: Sequence[Series], points: int = 60) -> Floats:
    """The logged steps themselves where they are few, so that nothing is interpolated needlessly."""
    if max(len(curve.steps) for curve in curves) <= points:
        logged = np.unique(np.concatenate([curve.steps for curve in curves]))
        if len(logged) <= points:
            return logged
    first, last = min(curve.steps[0] for curve in curves), max(curve.steps[-1] for curve in curves)
    return np.linspace(first, last, points)


def on_grid(curve: Series, grid: Floats, smoothing: float = 0.0) -> Floats:
    """The curve at each step of the grid, and NaN before its start and beyond its end.

    A point is the mean of the entries within half a grid step, or within a window of `smoothing` times the
    grid's span if that is wider. Where there are none, it is interpolated.
    """
    steps, values = curve.steps, curve.values
    spacing = float(np.diff(grid).min()) if len(grid) > 1 else 0.0
    reach = max(0.999 * spacing, smoothing * (grid[-1] - grid[0])) / 2
    starts, ends = np.searchsorted(steps, grid - reach), np.searchsorted(steps, grid + reach, side="right")
    totals = np.append(0, np.cumsum(values))
    heights = np.interp(grid, steps, values)
    np.divide(totals[ends] - totals[starts], ends - starts, out=heights, where=ends > starts)
    heights = heights.clip(values.min(), values.max())  # Rounding must not lift a plateau past its limit.
    # Episodes end at slightly different steps in every run. That is not a run starting late or ending early.
    slack = min(spacing, (grid[-1] - grid[0]) / 50)
    return np.where((grid < steps[0] - slack) | (grid > steps[-1] + slack), np.nan, heights)


def curve_band(
    x: Floats,
    strata: Strata,
    statistic: Statistic,
    *,
    method: IntervalMethod = "t",
    confidence: float = 0.95,
    within: Sequence[Range] = (),
) -> Band:
    """The statistic at each point, over the runs that reach it. Each stratum has shape (runs, points)."""
    columns = np.full((3, len(x)), np.nan)
    runs = np.zeros(len(x), dtype=np.int64)
    for point in range(len(x)):
        alive = [task[np.isfinite(task[:, point]), point] for task in strata]
        if all(map(len, alive)):  # Without one of its tasks, an aggregate would mean something else.
            found = estimate(
                alive,
                statistic,
                method=method,
                confidence=confidence,
                within=within,
                resamples=_BAND_RESAMPLES,
            )
            columns[:, point] = np.array([found.value, found.low, found.high], dtype=float)
            runs[point] = found.n
    return Band(x=x, value=columns[0], low=columns[1], high=columns[2], runs=runs)


def performance_profile(
    strata: Strata, thresholds: Floats, *, method: IntervalMethod = "t", confidence: float = 0.95
) -> Band:
    """The share of runs that score above each threshold, averaged over tasks.

    Any method but `percentile` gives Wilson's interval, which does not shrink to nothing at 0 and 1.
    """
    above = [(task[:, None] > thresholds).astype(float) for task in strata]
    sizes = tuple(map(len, strata))
    if method == "percentile" or min(sizes) < 2:
        return curve_band(thresholds, above, "mean", method="percentile", confidence=confidence)
    share = task_means(np.concatenate(above).T, sizes).mean(axis=1)
    effective_runs = len(sizes) ** 2 / sum(1 / size for size in sizes)
    weight = t_quantile(confidence, math.inf) ** 2 / effective_runs
    centre = (share + weight / 2) / (1 + weight)
    reach = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    runs = np.full(len(thresholds), sum(sizes))
    low, high = (centre - reach).clip(0, 1), (centre + reach).clip(0, 1)
    return Band(x=thresholds, value=share, low=low, high=high, runs=runs)
