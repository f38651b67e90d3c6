"""Curves with a band: learning curves, sample-efficiency curves and performance profiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rollscope.formats.logs.series import Floats, Series
from rollscope.stats.aggregates import Strata, estimate, task_means
from rollscope.stats.intervals import t_quantile
from rollscope.stats.methods import IntervalMethod, Statistic
from rollscope.stats.ranges import Range

_RESAMPLES = 500  # Enough for a band that is only looked at.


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
                alive, statistic, method=method, confidence=confidence, within=within, resamples=_RESAMPLES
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
