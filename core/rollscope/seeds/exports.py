"""A comparison as files. The notes go into every one."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.errors import UsageError
from rollscope.files import PathLike, absolute_path
from rollscope.formats.logs.seed_scores import info_path, seed_scores_bytes
from rollscope.formats.tables import to_csv, to_latex, to_markdown
from rollscope.outputs import Output, utf8
from rollscope.seeds.options import EVALUATION_RUNS
from rollscope.seeds.tables import summary_table

if TYPE_CHECKING:
    from rollscope.seeds.results import Comparison

SUFFIXES = (".csv", ".md", ".tex", ".pkl")


def export_outputs(path: PathLike, overwrite: bool, inputs: Iterable[PathLike]) -> list[Output]:
    """Where an export goes. alfred's pickle comes with its info file."""
    if (suffix := absolute_path(path).suffix.lower()) not in SUFFIXES:
        raise UsageError(f"{path} cannot be written. End its name in one of: {', '.join(SUFFIXES)}.")
    output = Output.at(path, overwrite=overwrite, inputs=inputs)
    return [output, output.beside(info_path(output.path))] if suffix == ".pkl" else [output]


def export_files(comparison: "Comparison", path: Path) -> dict[Path, bytes]:
    """The content for each file."""
    notes = [comparison.headline(), comparison.method, *comparison.notes]
    match path.suffix.lower():
        case ".pkl":
            return {path: _seed_scores(comparison), info_path(path): _info(comparison, notes)}
        case ".csv":
            text = _runs_csv(comparison, notes)
        case suffix:
            write = to_markdown if suffix == ".md" else to_latex
            text = write(*summary_table(comparison._analysis), notes=notes)
    return {path: utf8(text)}


def _runs_csv(comparison: "Comparison", notes: list[str]) -> str:
    """A row for each run, in the form that `compare` reads back. Notes on them all are in the first."""
    rows = [
        [
            *(run.name, run.arena, run.log.seed, run.score, run.status, run.log.path),
            " ".join([*(notes if place == 0 else ()), *filter(None, [run.left_out]), *run.log.notes]),
        ]
        for place, run in enumerate(comparison._analysis.runs)
    ]
    return to_csv(["algorithm", "task", "seed", "score", "status", "path", "notes"], rows)


def _seed_scores(comparison: "Comparison") -> bytes:
    options = comparison._analysis.options
    scores: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for (name, arena), cell in comparison._analysis.cells.items():
        bar, group = (arena, name) if options.bar == "task" else (name, arena)
        scores[bar.removeprefix("experiment ")][group.removeprefix("experiment ")] = cell.scores.tolist()
    return seed_scores_bytes(scores)


def _info(comparison: "Comparison", notes: list[str]) -> bytes:
    options, plan = comparison._analysis.options, comparison._plan
    fresh = options.metric == EVALUATION_RUNS
    info = {
        "n_eval_runs": plan.episodes if fresh else None,
        "performance_metric": comparison.metric,
        "performance_aggregation": options.aggregate,
        "bar_key": options.bar,
        "group_key": options.group,
        "notes": notes,
        "rollscope_version": 1,
    }
    return json.dumps(info, indent=2).encode()
