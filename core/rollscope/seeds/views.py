"""Views of a comparison over training seeds."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from plotly.graph_objects import Figure

from rollscope.files import short_path
from rollscope.formats.logs.discovery import find_sources
from rollscope.formats.tables import to_csv
from rollscope.rollouts.protocols import (
    assignments,
    distinct_files,
    either,
    hashed,
    requests_for,
    rollout_protocol,
)
from rollscope.rollouts.results import Rollout
from rollscope.seeds.evaluation import checkpoints_of
from rollscope.seeds.options import EVALUATION_RUNS
from rollscope.seeds.results import Chart, Comparison
from rollscope.views.source import Code, ViewSource, call, clip, flags
from rollscope.views.view import Clip, HashedFile, Provenance, View
from rollscope.wording import counted, listed

TableView = Literal["runs", "cells", "means", "tests", "hyperparameters", "selection"]
_TITLES = {
    "bars": "Final scores",
    "curves": "Learning curves on {}",
    "scores": "Each seed's score on {}",
    "intervals": "Scores across tasks",
    "profiles": "Performance profiles",
    "efficiency": "Sample efficiency",
    "improvement": "Probability of improvement",
    "wins": "Wins, task by task",
    "runs": "Every run",
    "cells": "Scores by task",
    "means": "Means, in each task's own units",
    "tests": "Head-to-head tests",
    "hyperparameters": "Hyperparameters that differ",
    "selection": "Best checkpoints, when chosen and on new episodes",
}
_RUN_COLUMNS = ("algorithm", "task", "seed", "score", "status", "left_out")
_REFERENCE_FILE = "reference.csv"
_MOST_CURVES, _MOST_BARS, _MOST_CLIPS = 3, 8, 6
_MOST_HASHED_BYTES = 200_000_000


def overview(comparison: Comparison) -> list[View]:
    """Learning curves or else bars, the aggregate over tasks, and the table. They bring no films."""
    analysis = comparison.analysis
    if not analysis.cells:
        return [verdict(comparison)]
    tasks = list(analysis.panel.tasks or analysis.tasks)
    if comparison.tasks_with_history.issuperset(tasks) and len(tasks) <= _MOST_CURVES:
        charts = [chart(comparison, "curves", task=task) for task in tasks]
    else:
        charts = [chart(comparison, "bars", task=tasks[:_MOST_BARS])]
    if len(analysis.aggregated_tasks) > 1 and not analysis.is_self_scaled:
        charts.append(chart(comparison, "intervals"))
    return [*(replace(one, clips=()) for one in charts), table(comparison, "cells")]


def verdict(comparison: Comparison) -> View:
    return _view_source(comparison, comparison.analysis.panel.tasks).about("Which algorithm wins").verdict()


def chart(
    comparison: Comparison,
    view: Chart,
    *,
    task: str | Sequence[str] = (),
    smoothing: float = 0.0,
    seeds: bool = False,
    kept: Figure | None = None,
) -> View:
    tasks = [task] if isinstance(task, str) else list(task)

    def data() -> pd.DataFrame:
        frame = comparison.to_frame("improvements" if view == "improvement" else "cells")
        return frame[frame["task"].isin(tasks)] if tasks and not frame.empty else frame

    has_dots = view in ("bars", "scores") or (view == "curves" and seeds)
    source = _view_source(comparison, tasks or comparison.analysis.panel.tasks, view, smoothing)
    return source.about(_TITLES[view].format(*tasks), comparison.headline).chart(
        view,
        task=(task if isinstance(task, str) else tasks) or None,
        smoothing=smoothing or None,
        seeds=seeds or None,
        data=data,
        clips=partial(_median_runs, comparison, tasks) if has_dots else (),
        kept=kept,
    )


def table(comparison: Comparison, view: TableView) -> View:
    source = _view_source(comparison).about(_TITLES[view], comparison.headline)
    return source.table(view, columns=_RUN_COLUMNS if view == "runs" else ())


def settings_table(comparison: Comparison, place: int) -> View:
    title = f"Settings of {comparison.analysis.runs[place].title}"
    return _view_source(comparison).about(title).table("settings", run=place)


def run_film(comparison: Comparison, place: int, played: Rollout) -> View:
    def provenance() -> Provenance:
        return replace(rollout_protocol([played]), notes=played.notes, command=_command(comparison))

    source = ViewSource(
        result=comparison, name="comparison", setup=partial(_setup, comparison), provenance=provenance
    )
    sentence = f"The median of {counted(len(played.seeds), 'fresh episode')}."
    return source.about(comparison.analysis.runs[place].title, sentence).film(place)


def _median_runs(comparison: Comparison, tasks: Sequence[str]) -> list[Clip]:
    """For each algorithm on each task, the seed with the median score, if it has a checkpoint."""
    analysis, clips = comparison.analysis, list[Clip]()
    for cell in analysis.cells.values():
        run = sorted(cell.runs, key=lambda run: run.score or 0)[(len(cell.runs) - 1) // 2]
        if len(clips) < _MOST_CLIPS and (not tasks or cell.task in tasks) and checkpoints_of(run.log):
            place = analysis.places[run]
            clips.append(clip(run.title, partial(comparison.watch, place), [place]))
    return clips


def _view_source(
    comparison: Comparison, tasks: Sequence[str] = (), view: str = "", smoothing: float = 0.0
) -> ViewSource:
    """Its protocol tells of the runs on these tasks, or on all."""
    setup, provenance = partial(_setup, comparison), partial(_provenance, comparison, tasks, view, smoothing)
    return ViewSource(result=comparison, name="comparison", setup=setup, provenance=provenance)


def _setup(comparison: Comparison) -> list[str]:
    found = comparison.run_set
    # A DataFrame is there under the name that its owner gave it.
    sources = [*found.paths, *([Code("rollouts")] if found.rollouts else []), *[Code("frame")] * found.frames]
    return [
        *assignments("rollouts", requests_for(found.rollouts)),
        f"comparison = {call('rollscope.compare', *sources, **_chosen_options(comparison))}",
    ]


def _command(comparison: Comparison) -> list[str]:
    found, options = comparison.run_set, _chosen_options(comparison)
    if found.frames:
        return []
    if options.get("reference"):
        options["reference"] = _REFERENCE_FILE
    options["column"] = ["=".join(pair) for pair in options.pop("columns", {}).items()]
    words = [*map(short_path, found.paths), *(one.id for one in found.rollouts), *flags(**options)]
    return ["rollscope", "compare", *words]


def _provenance(comparison: Comparison, tasks: Sequence[str], view: str, smoothing: float) -> Provenance:
    analysis, found = comparison.analysis, comparison.run_set
    logs = [run.log for run in analysis.runs if not tasks or run.task in tasks]
    shows_others = view in ("intervals", "profiles", "improvement")
    more = {"Method": comparison.method.partition(" Shown: ")[0] if shows_others else comparison.method}
    if smoothing:
        more["Smoothing"] = f"a moving mean over {100 * smoothing:g}% of the run"
    if _chosen_options(comparison).get("reference"):
        rows = [(task, *pair) for task, pair in analysis.options.reference_scores.items()]
        more[_REFERENCE_FILE] = to_csv(["task", "low", "high"], rows).strip()
    fresh = [comparison.evaluations[log.id].reported for log in logs if log.id in comparison.evaluations]
    played = rollout_protocol([*found.rollouts, *fresh], each="checkpoint")
    cells = [cell for cell in analysis.cells.values() if not tasks or cell.task in tasks]
    sizes = sorted({len(cell.runs) for cell in cells}) or [0]
    each = counted(sizes[-1], "training seed") + " for each"
    trained = f"{sizes[0]} to {each}" if len(sizes) > 1 else each
    return replace(
        played,
        files=distinct_files([*played.files, *_log_files(found.paths, {log.path for log in logs})]),
        env=played.env or listed(dict.fromkeys(log.task for log in logs if log.task), 8),
        seeds=either([trained, played.seeds and f"episodes {played.seeds}"]),
        interval=_interval(comparison, view),
        more={**more, **played.more},
        notes=[*filter(None, [comparison.advice]), *comparison.notes],
        command=_command(comparison),
    )


def _interval(comparison: Comparison, view: str) -> str:
    options = comparison.analysis.options
    if view == "wins":
        return f"Welch's test on each task, with Holm's correction, at {100 - 100 * options.confidence:g}%"
    if options.interval == "percentile":
        method = "stratified percentile bootstrap over training seeds"
    elif view in ("profiles", "improvement"):
        method = "score intervals over training seeds"
    elif options.interval == "t":
        method = "Student's t over training seeds, stretched for skew; any error but a mean's is bootstrapped"
    else:
        return f"{comparison.error_bars}, over training seeds"
    return f"{method}, {100 * options.confidence:g}%"


def _chosen_options(comparison: Comparison) -> dict[str, Any]:
    """The keyword arguments of `compare` that are not its defaults."""
    options = comparison.analysis.asked
    chosen = options.changed()
    if options.normalise == "auto" and not (options.baseline or options.reference):
        del chosen["normalise"]
    if options.is_fresh and options.aggregate == "avg":
        del chosen["aggregate"]
    if options.is_fresh:
        plan = comparison.plan
        chosen |= {name: value for name, value in plan.changed().items() if name != "lower_is_better"}
        if plan.scoring.metric != "return" and plan.checkpoint == "final":
            chosen["aggregate"] = EVALUATION_RUNS
    return chosen | comparison.run_set.naming.changed()


def _log_files(paths: Sequence[Path], shown: Collection[str]) -> list[HashedFile]:
    """The logs and tables that were read, unless they are too large to hash on a click."""
    sources = (source for source in find_sources(paths) if source.path in shown)
    files = {path: size for source in sources for path, size in source.log_sizes().items()}
    if sum(files.values()) > _MOST_HASHED_BYTES:
        return []
    return [one for path in files for one in hashed("/".join(path.parts[-3:]), path)]
