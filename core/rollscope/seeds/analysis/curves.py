"""The curves of an analysis: learning on each task, and sample efficiency and profiles across tasks."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rollscope.formats.logs.series import Floats, Series
from rollscope.seeds.analysis.analysis import Analysis
from rollscope.seeds.analysis.scoring import SHORT, ScoredRun
from rollscope.stats.aggregates import Band, curve_band, on_grid, performance_profile, shared_grid
from rollscope.stats.intervals import Range
from rollscope.stats.methods import IntervalMethod, Statistic

_EFFICIENCY_POINTS = 20
_THRESHOLDS = 81


@dataclass(frozen=True, kw_only=True, eq=False)
class LearningCurve:
    name: str
    unit: str
    band: Band
    runs: tuple[ScoredRun, ...]
    seeds: Floats
    """Shape (runs, points)."""


def _histories(runs: list[ScoredRun]) -> list[tuple[ScoredRun, Series]]:
    """Steps and episodes cannot share an axis, so only runs with the commonest unit are drawn."""
    curves = [(run, run.curve) for run in runs if run.curve is not None and run.curve.unit]
    units = Counter(curve.unit for _, curve in curves).most_common(1)
    return [(run, curve) for run, curve in curves if curve.unit == units[0][0]]


def learning_curves(analysis: Analysis, task: str, smoothing: float = 0.0) -> list[LearningCurve]:
    """Unfinished runs count for as far as they got. `band.runs` says how many reach each point."""
    members = defaultdict(list)
    for run, curve in _histories([run for run in analysis.runs if run.task == task]):
        members[run.name].append((run, curve))
    options, within, found = analysis.options, analysis.ranges[task], []
    statistic = options.statistic_within_task
    for name, own in members.items():
        curves = tuple(curve for _, curve in own)
        seeds, band = _aligned(curves, smoothing, statistic, options.interval, options.confidence, within)
        runs = tuple(run for run, _ in own)
        found.append(LearningCurve(name=name, unit=own[0][1].unit, band=band, runs=runs, seeds=seeds))
    return found


@lru_cache(maxsize=64)  # Most options change the scores and leave the curves as they were.
def _aligned(
    curves: tuple[Series, ...],
    smoothing: float,
    statistic: Statistic,
    method: IntervalMethod,
    confidence: float,
    within: Range,
) -> tuple[Floats, Band]:
    grid = shared_grid(curves)
    seeds = np.array([on_grid(curve, grid, smoothing) for curve in curves])
    return seeds, curve_band(grid, [seeds], statistic, method=method, confidence=confidence, within=[within])


def sample_efficiency(analysis: Analysis) -> tuple[dict[str, Band], str]:
    """The aggregate over tasks as training goes on, and the unit of its axis.

    Where tasks have different budgets, the axis is the share of each task's longest run.
    """
    tasks, names, options = analysis.aggregated_tasks, analysis.panel.names, analysis.options
    curves: dict[tuple[str, str], list[Series]] = defaultdict(list)
    drawn = _histories([run for name in names for task in tasks for run in analysis.cells[name, task].runs])
    for run, curve in drawn:
        curves[run.name, run.task].append(curve)
    complete = [name for name in names if tasks and all((name, task) in curves for task in tasks)]
    if not complete:
        return {}, ""
    ends = {task: max(curve.steps[-1] for name in complete for curve in curves[name, task]) for task in tasks}
    shares = np.linspace(0, 1, _EFFICIENCY_POINTS + 1)[1:]
    x, unit = 100 * shares, "% of each task's budget"
    if min(ends.values()) >= SHORT * max(ends.values()):
        ends = dict.fromkeys(tasks, min(ends.values()))
        x, unit = shares * min(ends.values()), drawn[0][1].unit
    bands, within = {}, analysis.normalised_ranges
    statistic, method, confidence = options.statistic, options.interval, options.confidence
    for name in complete:
        strata = []
        for task in tasks:
            seeds = np.array([on_grid(curve, shares * ends[task]) for curve in curves[name, task]])
            strata.append(analysis.normalised(task, seeds))
        bands[name] = curve_band(x, strata, statistic, method=method, confidence=confidence, within=within)
    return bands, unit


def profiles(analysis: Analysis) -> dict[str, Band]:
    strata, options = analysis.strata(), analysis.options
    if not strata:
        return {}
    scores = np.concatenate([task for own in strata.values() for task in own])
    margin = 0.03 * (float(np.ptp(scores)) or 1)
    thresholds = np.linspace(scores.min() - margin, scores.max() + margin, _THRESHOLDS)
    return {
        name: performance_profile(own, thresholds, method=options.interval, confidence=options.confidence)
        for name, own in strata.items()
    }
