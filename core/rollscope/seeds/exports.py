"""A comparison as files. The notes go into every one."""

import json
from collections import defaultdict
from pathlib import Path

from rollscope.formats.logs.readers.seed_scores import info_path, seed_scores_bytes
from rollscope.formats.tables import to_csv, to_latex, to_markdown
from rollscope.outputs import utf8
from rollscope.seeds.analysis.analysis import Analysis
from rollscope.seeds.options import CompareOptions, EvaluationOptions
from rollscope.seeds.tables import summary_table


def export_files(
    analysis: Analysis, path: Path, notes: list[str], *, metric: str, plan: EvaluationOptions
) -> dict[Path, bytes]:
    """The content for each file."""
    match path.suffix.lower():
        case ".pkl":
            return {
                path: _seed_scores(analysis),
                info_path(path): _info(analysis.options, notes, metric, plan),
            }
        case ".csv":
            text = _runs_csv(analysis, notes)
        case suffix:
            write = to_markdown if suffix == ".md" else to_latex
            text = write(*summary_table(analysis), notes=notes)
    return {path: utf8(text)}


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
