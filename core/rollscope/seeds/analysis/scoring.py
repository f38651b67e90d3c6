"""Gives each run its score, or the reason why it has none.

Runs that trained for different lengths are scored at a step that all of them reached.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np

from rollscope.errors import UsageError
from rollscope.files import short_path
from rollscope.formats.logs.names import (
    common_name,
    first_of,
    is_evaluation,
    is_other_quantity,
    is_score,
    spoken,
)
from rollscope.formats.logs.run import CUT_SHORT, RunLog, Status
from rollscope.formats.logs.series import EVAL_RETURN, SCORE, TRAIN_RETURN, Floats, Series
from rollscope.formats.names import printable
from rollscope.formats.tables import column_key
from rollscope.seeds.analysis.placement import Place
from rollscope.seeds.options import DEFAULT_AGGREGATE, EVALUATION_RUNS, CompareOptions

SHORT = 0.75
"""A run that covers less than this share of another's steps did not train for as long."""
_PREFERRED = (EVAL_RETURN, SCORE, TRAIN_RETURN)
_NO_RETURN = len(_PREFERRED) + 4
# Runs with one budget stop at slightly different steps, since updates and episodes come whole.
_AS_LONG = 0.9
_SLACK = 1.02


@dataclass(frozen=True, eq=False)
class ScoredRun:
    log: RunLog = field(repr=False)
    name: str
    task: str
    """With `name`, its `Place`. The task as logged is `log.task`."""
    metric: str | None
    """The logged quantity that `curve` shows."""
    status: Status
    score: float | None
    left_out: str | None = None
    """Why the run has no score."""
    curve: Series | None = field(default=None, repr=False)
    """An unfinished run has one too; a repeated seed does not."""

    @property
    def title(self) -> str:
        seed = "" if self.log.seed is None else f", seed {self.log.seed}"
        return f"{spoken(self.name)} on {self.task}{seed}"

    @property
    def address(self) -> str:
        """What names it in a table or a link."""
        return printable(short_path(self.log.id))

    @property
    def notes(self) -> list[str]:
        notes = [f"Left out ({self.left_out})."] if self.left_out else []
        if self.log.corrected:
            notes.append(f"You corrected its {' and '.join(sorted(self.log.corrected))}.")
        return [*notes, *self.log.notes]


def offered_metrics(runs: Sequence[RunLog]) -> list[str]:
    """Every metric that some run logged: returns first, then the most widely logged."""
    counts = Counter(name for run in runs for name in run.series)
    return sorted(counts, key=lambda name: (_preference(name), -counts[name], name))


def score_runs(
    runs: Sequence[RunLog], places: Mapping[str, Place], options: CompareOptions
) -> list[ScoredRun]:
    by_task, cells = defaultdict(list), defaultdict(list)
    for run in runs:
        by_task[run.task].append(run)
        cells[places[run.id]].append(run)
    # Fresh episodes have no history, so the logged return still shows how far each run got.
    asked = None if options.metric in (None, EVALUATION_RUNS) else _resolve_metric(str(options.metric), runs)
    metrics = {task: asked or _usual_metric(members) for task, members in by_task.items()}
    if options.metric is None and not any(metrics.values()) and (offered := offered_metrics(runs)):
        in_table = any(run.format == "table" for run in runs)
        raise UsageError(
            f"Nothing logged is plainly the return. Choose a metric from: {', '.join(offered[:12])}."
            + (" If those are algorithms, tasks or seeds, say which with --names-are." if in_table else "")
        )
    scored: dict[str, ScoredRun] = {}
    for place, members in cells.items():
        scored |= {one.log.id: one for one in _score_cell(members, place, metrics[members[0].task], options)}
    return [scored[run.id] for run in runs]


def _preference(metric: str) -> int:
    if metric in _PREFERRED:
        return _PREFERRED.index(metric)
    if not is_score(metric):
        return _NO_RETURN
    return len(_PREFERRED) + 2 * ("success" in metric.lower()) + (not is_evaluation(metric))


def _resolve_metric(asked: str, runs: Sequence[RunLog]) -> str:
    offered = offered_metrics(runs)
    found = asked if asked in offered else first_of(offered, [column_key(asked), common_name(asked)])
    if found is None:
        nearest = get_close_matches(asked, offered, n=8, cutoff=0)
        raise UsageError(f"No run logged '{asked}'. The nearest metrics are: {', '.join(nearest) or 'none'}.")
    return found


def _usual_metric(runs: Sequence[RunLog]) -> str | None:
    """A run that died before its first evaluation has no say."""
    sound = [run for run in runs if run.status not in CUT_SHORT and run.series] or runs
    counts = Counter(name for run in sound for name in run.series if name != EVALUATION_RUNS)
    returns = [name for name in counts if _preference(name) < _NO_RETURN]
    if len(counts) == 1 and not any(map(is_other_quantity, counts)):
        returns = list(counts)
    # Of several names that merely sound like a return, none is picked.
    ranks = {name: (-counts[name], _preference(name)) for name in returns}
    best = [name for name in returns if ranks[name] == min(ranks.values())]
    return best[0] if len(best) == 1 else None


def _score_cell(
    runs: Sequence[RunLog], place: Place, metric: str | None, options: CompareOptions
) -> list[ScoredRun]:
    curves = {run.id: run.series.get(metric or "") for run in runs}
    sound = [curve for curve in curves.values() if curve is not None and curve.diverged_at is None]
    usual = _usual_length(sound)
    fresh = options.is_fresh
    scored = []
    for run in runs:
        curve, status, reason = curves[run.id], run.status, run.status_reason
        if status == "unknown" and curve is not None and usual is not None and _ends_early(curve, usual):
            status = "unfinished"
            reason = (
                f"it stops at {curve.steps[-1]:,.0f} {curve.unit}, and others reach {usual.steps[-1]:,.0f}"
            )
        left_out = score = None
        if curve is not None and curve.diverged_at is not None and not fresh:
            status = "diverged"
            left_out = (
                f"diverged: from {curve.diverged_at:,.0f} {curve.unit} on, its {metric} is not a number"
            )
        elif status == "diverged" and curve is None:
            left_out = f"diverged: its {metric} is not a number"
        elif status in CUT_SHORT and not options.include_unfinished:
            left_out = f"{status}: {reason}"
        elif fresh:
            score, left_out = _fresh_score(run, options.aggregate)
        elif curve is None:
            unclear = "nothing logged is plainly the return; choose a metric"
            left_out = f"no value of {metric}" if metric else unclear
        else:
            score = AGGREGATES[options.aggregate](curve.steps, curve.values)
        scored.append(ScoredRun(run, place.name, place.task, metric, status, score, left_out, curve))
    return scored if options.pool else _without_repeated_seeds(scored)


def _fresh_score(run: RunLog, aggregate: str) -> tuple[float | None, str | None]:
    if (episodes := run.series.get(EVALUATION_RUNS)) is None:
        return None, "no checkpoint of it has been rolled out"
    return AGGREGATES[aggregate](episodes.steps, episodes.values), None


def _usual_length(curves: list[Series]) -> Series | None:
    """The second longest, so that one run that was extended does not make the rest look short."""
    by_end = sorted(curves, key=lambda curve: -curve.steps[-1])
    return by_end[1] if len(by_end) > 2 else next(iter(by_end), None)


def _ends_early(curve: Series, usual: Series) -> bool:
    # With a budget counted in episodes, finished runs have equally many entries and unequal steps.
    return bool(
        curve.unit == usual.unit
        and curve.steps[-1] < SHORT * usual.steps[-1]
        and (len(curve.steps) != len(usual.steps) or len(curve.steps) == 1)
    )


def _without_repeated_seeds(runs: list[ScoredRun]) -> list[ScoredRun]:
    """Two runs from one seed are not independent. The last one found stands for both."""
    last = {run.log.seed: run for run in runs if run.score is not None}
    return [
        replace(run, score=None, curve=None, left_out=f"repeated: a later run has seed {run.log.seed} too")
        if run.score is not None and run.log.seed is not None and last[run.log.seed] is not run
        else run
        for run in runs
    ]


def _area_under_curve(steps: Floats, values: Floats) -> float:
    """The trapezoid area over the span of steps: the curve's mean height, in the metric's own units."""
    span = steps[-1] - steps[0]
    return float(np.trapezoid(values, steps) / span if span else values.mean())


AGGREGATES: dict[str, Callable[[Floats, Floats], float]] = {
    DEFAULT_AGGREGATE: lambda _, values: float(values[int(0.8 * len(values)) :].mean()),
    "last": lambda _, values: float(values[-1]),
    "max": lambda _, values: float(values.max()),
    "min": lambda _, values: float(values.min()),
    "avg": lambda _, values: float(values.mean()),
    "auc": _area_under_curve,
}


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
