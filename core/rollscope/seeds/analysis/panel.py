"""Picks the algorithms and tasks that can be aggregated together, and puts tasks on one scale."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rollscope.errors import UsageError
from rollscope.formats.logs.series import EVAL_RETURN, SCORE, TRAIN_RETURN
from rollscope.seeds.analysis.scoring import ScoredRun
from rollscope.seeds.options import EVALUATION_RUNS, CompareOptions, Normalisation
from rollscope.stats.intervals import RATE, UNBOUNDED, Range, return_range

_RETURNS = (EVAL_RETURN, TRAIN_RETURN, SCORE)
_MEAN_RETURN = re.compile(r"((avg|mean|average|eval|test|train|episode)[_/ ])+returns?", re.IGNORECASE)
_CHANGES_THE_ENV = re.compile(r"env_kwargs|env_wrapper|episode_steps|time_?limit|reward_scal", re.IGNORECASE)


@dataclass(frozen=True)
class Panel:
    """Every name has scores in every task, so that no aggregate is over a different set of tasks."""

    names: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Scale:
    zero: float = 0.0
    unit: float = 1.0


def choose_panel(seeds: Mapping[tuple[str, str], int]) -> Panel:
    """The complete table with the most runs. `seeds` counts the runs of each name in each task."""
    entered: dict[str, set[str]] = defaultdict(set)
    for name, task in seeds:
        entered[name].add(task)
    tasks = list(dict.fromkeys(task for _, task in seeds))
    if len(entered) == 1:
        return Panel(tuple(entered), tuple(tasks))
    task_sets = {frozenset(own) for own in entered.values()}
    candidates = {first & second for first, second in combinations(task_sets, 2)} | task_sets
    candidates |= {frozenset([task]) for task in tasks}
    candidates.add(frozenset.intersection(*task_sets or [frozenset()]))
    panels = [
        Panel(
            tuple(name for name, own in entered.items() if shared <= own),
            tuple(task for task in tasks if task in shared),
        )
        for shared in sorted(filter(None, candidates), key=sorted)
    ]

    def merit(panel: Panel) -> tuple[bool, int, int]:
        counts = [seeds[name, task] for name in panel.names for task in panel.tasks]
        # Leaving out a task is a smaller loss than leaving out an algorithm.
        everyone = 2 if len(panel.names) == len(entered) else 1
        return sum(count > 1 for count in counts) > 1, sum(counts) * everyone, len(panel.names)

    return max((panel for panel in panels if len(panel.names) > 1), key=merit, default=Panel())


def possible_scores(runs: Sequence[ScoredRun], options: CompareOptions) -> Range:
    """For the runs of one task."""
    metric = runs[0].metric or ""
    if options.is_fresh:
        fresh = (series for run in runs if (series := run.log.series.get(EVALUATION_RUNS)))
        metric = next((series.source for series in fresh), "return")
    if (options.is_fresh and metric == "return") or metric in _RETURNS or _MEAN_RETURN.fullmatch(metric):
        settings = [(key, value) for run in runs for key, value in run.log.config.items()]
        if any(value not in (None, "", "{}") and _CHANGES_THE_ENV.search(key) for key, value in settings):
            return UNBOUNDED
        caps = [value for key, value in settings if key == "step cap" and isinstance(value, int)]
        possible = return_range(runs[0].log.task or "", steps=max(caps, default=None))
    else:
        possible = RATE if re.search("success|win_?rate", metric, re.IGNORECASE) else UNBOUNDED
    for run in runs:
        is_other = options.is_fresh and metric != "return"
        if (curve := run.log.series.get(EVALUATION_RUNS) if is_other else run.curve) is not None:
            possible = possible.holding(curve.values)
    return possible


def usual_normalisation(runs: Sequence[ScoredRun], panel: Panel, options: CompareOptions) -> Normalisation:
    """Tasks are pooled as they are only where their scores are plainly on one scale already."""
    pooled = [run for run in runs if run.task in panel.tasks]
    if len({run.log.task for run in pooled}) < 2:
        return "none"
    metrics = {run.metric or "" for run in pooled}
    if all(re.search("normali[sz]ed", metric, re.IGNORECASE) for metric in metrics):
        return "none"
    are_scores = all(metric in _RETURNS or "success" in metric.casefold() for metric in metrics)
    are_shares = all(0 <= (run.score or 0) <= 1 for run in pooled)
    return "none" if are_scores and are_shares and not options.lower_is_better else "min-max"


def find_scales(runs: Sequence[ScoredRun], options: CompareOptions) -> dict[str, Scale]:
    """Each task's scale. A task that cannot be normalised is absent. `runs` all have scores."""
    by_task = defaultdict(list)
    for run in runs:
        by_task[run.log.task].append(run)
    baseline = _baseline(runs, options) if options.normalise == "baseline" else None
    references = {task.casefold(): pair for task, pair in options.reference_scores.items()}
    scales: dict[str, Scale] = {}
    for task, members in by_task.items():
        scores = np.array([run.score for run in members], dtype=float)
        scale: Scale | None = Scale()
        if options.normalise == "min-max":
            low, span = float(scores.min()), float(np.ptp(scores))
            scale = Scale(low, span) if span else Scale(low - 1, 1)  # Where all are equal, all are best.
        elif options.normalise == "baseline":
            own = scores[[run.name == baseline for run in members]]
            mean = float(own.mean()) if len(own) else 0.0
            # This is the plain ratio for a positive baseline. A ratio to a negative one reverses the order.
            scale = Scale(mean - abs(mean), abs(mean)) if mean else None
        elif options.normalise == "reference":
            low, high = references.get(str(task).casefold(), (0, 0))
            scale = Scale(low, high - low) if high > low else None
        if scale is not None:
            scales |= {run.task: scale for run in members}
    return scales


def _baseline(runs: Sequence[ScoredRun], options: CompareOptions) -> str | None:
    names = list(dict.fromkeys(run.name for run in runs))
    if options.baseline is None:
        return next(iter(names), None)
    for name in names:
        if name.casefold() == options.baseline.casefold():
            return name
    raise UsageError(f"The baseline '{options.baseline}' has no scores. Choose from: {', '.join(names)}.")
