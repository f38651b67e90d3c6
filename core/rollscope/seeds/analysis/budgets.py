"""Scores runs that trained for different lengths at a step that all of them reached."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rollscope.formats.logs.run import CUT_SHORT
from rollscope.formats.logs.series import Series
from rollscope.seeds.analysis.scoring import AGGREGATES, ScoredRun
from rollscope.seeds.options import CompareOptions

# Runs with one budget stop at slightly different steps, since updates and episodes come whole.
_AS_LONG = 0.9
_SLACK = 1.02


@dataclass(frozen=True, kw_only=True)
class Budgets:
    """Of a task whose runs did not all train for about as long."""

    shortest: float
    longest: float
    unit: str
    shared_step: float | None
    """Where they are scored. None if each is scored at its own end."""


def at_shared_steps(
    runs: Sequence[ScoredRun], options: CompareOptions
) -> tuple[list[ScoredRun], dict[str, Budgets]]:
    """The runs in their order, with their curves whole, and the tasks whose budgets differ."""
    tasks: dict[tuple[str, str], dict[ScoredRun, Series]] = defaultdict(dict)
    for run in runs:
        if run.score is not None and run.curve is not None and run.curve.unit not in ("", "entries"):
            tasks[run.task, run.curve.unit][run] = run.curve
    may_cut = not options.whole_runs and not options.is_fresh
    rescored: dict[ScoredRun, ScoredRun] = {}
    found = {}
    for (task, unit), curves in tasks.items():
        # A crashed run that was asked for counts as far as it got, and holds no other back.
        sound = {run: curve for run, curve in curves.items() if run.status not in CUT_SHORT}
        ends = [float(curve.steps[-1]) for curve in sound.values()]
        if not ends or min(ends) >= _AS_LONG * max(ends) or _budget_is_in_episodes(list(sound.values())):
            continue
        # Single runs are listed and never ranked, so each keeps its own final score.
        has_seeds = len({run.name for run in sound}) < len(sound)
        step = _shared_step(_testable(sound)) if may_cut and has_seeds else None
        found[task] = Budgets(shortest=min(ends), longest=max(ends), unit=unit, shared_step=step)
        if step is not None:
            rescored |= {run: _scored_at(run, curve, step, options) for run, curve in curves.items()}
    return [rescored.get(run, run) for run in runs], found


def _budget_is_in_episodes(curves: Sequence[Series]) -> bool:
    """Then there is an entry for each episode, as many in every run, at uneven steps."""
    counts = {len(curve.steps) for curve in curves}
    return len(counts) == 1 and any(len(set(np.diff(curve.steps))) > 3 for curve in curves)


def _testable(curves: dict[ScoredRun, Series]) -> list[Series]:
    """One stray short run must not cut back algorithms that have the seeds to be tested."""
    seeds = Counter(run.name for run in curves)
    tested = {name for name, count in seeds.items() if count > 1}
    return [curve for run, curve in curves.items() if run.name in tested or len(tested) < 2]


def _shared_step(curves: Sequence[Series]) -> float | None:
    """The last step near which every curve has an entry."""
    step = min(float(curve.steps[-1]) for curve in curves)
    while all(counts := [_entries_until(curve, step) for curve in curves]):
        reached = min(float(curve.steps[count - 1]) for curve, count in zip(curves, counts, strict=True))
        if reached >= _AS_LONG * step:
            return step if step > 0 else None
        step = reached
    return None


def _entries_until(curve: Series, step: float) -> int:
    return int(np.searchsorted(curve.steps, _SLACK * step, side="right"))


def _scored_at(run: ScoredRun, curve: Series, step: float, options: CompareOptions) -> ScoredRun:
    count = _entries_until(curve, step)
    is_short = curve.steps[-1] < _AS_LONG * step and run.status not in CUT_SHORT
    if not count or is_short:
        reason = f"it has no entry near {step:,.0f} {curve.unit}, where the others are compared"
        return replace(run, score=None, left_out=reason)
    return replace(run, score=AGGREGATES[options.aggregate](curve.steps[:count], curve.values[:count]))
