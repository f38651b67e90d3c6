"""A comparison as rows for the page and the terminal, and as files. The notes go into every file."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.files import short_path
from rollscope.formats.logs.names import spoken
from rollscope.formats.logs.readers.seed_scores import info_path, seed_scores_bytes
from rollscope.formats.logs.run import RunLog
from rollscope.formats.tables import to_csv, to_latex, to_markdown
from rollscope.outputs import utf8
from rollscope.seeds.analysis.analysis import Analysis
from rollscope.seeds.analysis.placement import varying_keys
from rollscope.seeds.analysis.verdict import Duel
from rollscope.seeds.evaluation import Evaluation
from rollscope.seeds.options import EVALUATION_RUNS, CompareOptions, EvaluationOptions
from rollscope.stats.aggregates import estimate
from rollscope.stats.intervals import Estimate
from rollscope.wording import number_text

Row = dict[str, Any]


def run_rows(analysis: Analysis, evaluations: Mapping[str, Evaluation]) -> list[Row]:
    rows = []
    for run in analysis.runs:
        log, fresh = run.log, analysis.options.is_fresh
        row: Row = {
            "algorithm": log.algorithm,
            "task": log.task,
            "seed": log.seed,
            "score": run.score,
            "name": run.name,
            "metric": EVALUATION_RUNS if fresh else run.metric,
            "status": run.status,
            "left_out": run.left_out,
            "guessed": sorted(log.guessed),
            "corrected": sorted(log.corrected),
            "format": log.format,
            "skipped": log.skipped,
            "notes": list(log.notes),
            "path": log.path,
        }
        if fresh:
            found = evaluations.get(log.id)
            chosen = found and found.chosen_on and found.chosen_on.score
            row["checkpoint"] = found and found.reported.policy
            row["rollout"] = found and found.reported.id
            row["score_when_chosen"] = chosen and chosen.value
        rows.append(row)
    return rows


def estimate_fields(found: Estimate) -> Row:
    return {"estimate": found.value, "low": found.low, "high": found.high, "n": found.n}


def group_rows(analysis: Analysis) -> list[Row]:
    """Aggregates over one set of tasks. Where there is no such set, each algorithm on each of its tasks."""
    aggregates = analysis.aggregate(analysis.options.statistic)
    if aggregates and not analysis.is_self_scaled:
        tasks = analysis.aggregated_tasks
        return [
            {"name": name, **estimate_fields(found), "tasks": tasks} for name, found in aggregates.items()
        ]
    return [
        {"name": f"{cell.name} on {cell.task}", **estimate_fields(cell.estimate), "tasks": [cell.task]}
        for cell in analysis.cells.values()
    ]


def mean_rows(analysis: Analysis) -> list[Row]:
    """In each task's own units, whichever statistic and scale the verdict uses."""
    options, rows = analysis.options, []
    for cell in sorted(analysis.cells.values(), key=lambda cell: analysis.tasks.index(cell.task)):
        scores, within = cell.scores, [analysis.ranges[cell.task]]
        mean = estimate(
            [scores], "mean", method=options.interval, confidence=options.confidence, within=within
        )
        rows.append(
            {
                options.keys[1]: cell.task,
                options.keys[0]: spoken(cell.name),
                "seeds": len(scores),
                "mean": mean.value,
                "mean_low": mean.low,
                "mean_high": mean.high,
                "sd": float(scores.std(ddof=1)) if len(scores) > 1 else None,
                "median": float(np.median(scores)),
                "min": float(scores.min()),
                "max": float(scores.max()),
            }
        )
    return rows


def summary_table(analysis: Analysis, *, shared_only: bool = False) -> tuple[list[str], list[list[str]]]:
    """The table that papers print: a row for each task, a column for each algorithm."""
    names = list(dict.fromkeys(name for name, _ in analysis.cells))
    tasks = [task for task in analysis.tasks if any((name, task) in analysis.cells for name in names)]
    if shared_only:
        names, tasks = list(analysis.panel.names), list(analysis.panel.tasks)
    texts = {key: _estimate_text(cell.estimate) for key, cell in analysis.cells.items()}
    rows = [[task, *(texts.get((name, task), "") for name in names)] for task in tasks]
    aggregates, options = analysis.aggregate(analysis.options.statistic), analysis.options
    if len(analysis.aggregated_tasks) > 1 and not analysis.is_self_scaled:
        scale = "" if options.normalise == "none" else f", {options.normalise} scale"
        label = f"Over {len(analysis.aggregated_tasks)} shared{scale}"
        overall = {name: _estimate_text(found) for name, found in aggregates.items()}
        rows.append([label, *(overall.get(name, "") for name in names)])
    return [options.keys[1], *map(spoken, names)], rows


def unshared_table(analysis: Analysis) -> tuple[list[str], list[list[str]]]:
    """What `summary_table` leaves out under `shared_only`, as a list, since a grid would be mostly empty."""
    panel = analysis.panel
    rows = [
        [task, spoken(name), _estimate_text(cell.estimate)]
        for (name, task), cell in analysis.cells.items()
        if name not in panel.names or task not in panel.tasks
    ]
    return [*reversed(analysis.options.keys), "score, outside the verdict"], sorted(rows)


def _estimate_text(found: Estimate) -> str:
    interval = "" if found.low is None else f"{number_text(found.low)} to {number_text(found.high)}, "
    return f"{number_text(found.value)} ({interval}n={found.n})"


def duel_rows(analysis: Analysis) -> list[Row]:
    def outcome(duel: Duel) -> str:
        if duel.by_survivors:
            return f"open: more runs of {spoken(duel.ahead)} diverged"
        if duel.decided or duel.task is None:
            return "settled" if duel.decided else "open"
        more = duel.more_seeds
        return "open: too close" if more is None else f"open: about {more} more seeds each"

    return [
        {
            "On": duel.task or "all shared tasks",
            "Ahead": spoken(duel.ahead),
            "Behind": spoken(duel.behind),
            "By": number_text(duel.margin) if duel.task else f"{duel.margin:.0%} of pairs of runs",
            "p": f"{duel.p_value:.2g}",
            "Outcome": outcome(duel),
        }
        # The verdict's own tests come first.
        for duel in sorted(analysis.duels, key=lambda duel: duel.task not in (None, *analysis.panel.tasks))
    ]


def hyperparameter_rows(analysis: Analysis) -> list[Row]:
    """A row for each setting that is not the same in every run, and a column for each algorithm and task."""
    runs = [run for run in analysis.runs if run.log.config and run.task in analysis.compared_tasks]
    runs.sort(key=lambda run: analysis.tasks.index(run.task))
    configs: dict[str, list[Mapping[str, Any]]] = {}
    for run in runs:
        configs.setdefault(f"{spoken(run.name)} · {run.task}", []).append(run.log.config)
    rows = []
    for key in varying_keys([run.log for run in runs]):
        values = {
            name: dict.fromkeys(str(each.get(key, "")) for each in own) for name, own in configs.items()
        }
        rows.append({"Setting": key, **{name: " | ".join(own) for name, own in values.items()}})
    return rows


def setting_rows(log: RunLog) -> list[Row]:
    return [{"Setting": key, "Value": str(value)} for key, value in log.config.items()]


def selection_rows(analysis: Analysis, evaluations: Mapping[str, Evaluation]) -> list[Row]:
    """Each best checkpoint's score on the episodes that chose it, beside its score on others."""
    return [
        {
            "Run": short_path(run.log.path),
            "Best of": found.candidates,
            "Step": found.reported.record.step,
            "When chosen": found.chosen_on.score.value,
            "On new episodes": found.reported.score.value,
        }
        for run in analysis.runs
        if (found := evaluations.get(run.log.id))
        and found.chosen_on
        and found.chosen_on.score
        and found.reported.score
    ]


def export_files(
    analysis: Analysis, path: Path, notes: list[str], *, metric: str, plan: EvaluationOptions
) -> dict[Path, bytes]:
    if (suffix := path.suffix.lower()) == ".pkl":
        return {path: _seed_scores(analysis), info_path(path): _info(analysis.options, notes, metric, plan)}
    if suffix == ".csv":
        return {path: utf8(_runs_csv(analysis, notes))}
    write = to_markdown if suffix == ".md" else to_latex
    return {path: utf8(write(*summary_table(analysis), notes=notes))}


def _runs_csv(analysis: Analysis, notes: list[str]) -> str:
    """A row for each run, in the form that `compare` reads back. Notes on them all are in the first."""
    rows = [
        [
            *(run.name, run.task, run.log.seed, run.score, run.status, run.log.path),
            " ".join([*(notes if place == 0 else ()), *filter(None, [run.left_out]), *run.log.notes]),
        ]
        for place, run in enumerate(analysis.runs)
    ]
    return to_csv(["algorithm", "task", "seed", "score", "status", "path", "notes"], rows)


def _seed_scores(analysis: Analysis) -> bytes:
    options = analysis.options
    scores: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for (name, task), cell in analysis.cells.items():
        bar, group = (task, name) if options.bar == "task" else (name, task)
        scores[bar.removeprefix("experiment ")][group.removeprefix("experiment ")] = cell.scores.tolist()
    return seed_scores_bytes(scores)


def _info(options: CompareOptions, notes: list[str], metric: str, plan: EvaluationOptions) -> bytes:
    info = {
        "n_eval_runs": plan.episodes if options.is_fresh else None,
        "performance_metric": metric,
        "performance_aggregation": options.aggregate,
        "bar_key": options.bar,
        "group_key": options.group,
        "notes": notes,
        "rollscope_version": 1,
    }
    return json.dumps(info, indent=2).encode()
