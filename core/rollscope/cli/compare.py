"""`rollscope compare`: say which algorithm wins."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.cli.options import Commands, add_command, add_options, add_overwrite_option
from rollscope.cli.output import emit, progress_bar, table_text
from rollscope.rollout_options import ComputeOptions

if TYPE_CHECKING:
    from rollscope.seeds.results import Comparison

_OPTIONS = (
    *("metric", "aggregate", "statistic", "interval", "confidence", "bar", "group", "normalise", "baseline"),
    *(
        "reference",
        "include_unfinished",
        "pool",
        "lower_is_better",
        "whole_runs",
        "names_are",
        "layout",
        "checkpoint",
        "episodes",
        "seed",
        "workers",
    ),
)


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "compare", "say which algorithm wins, from logs or tables of scores", run)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a folder of runs, a log, a table, a rollout id, or demo")
    add("--metric", metavar="M", help="a logged name, or evaluation_runs (default: the return)")
    add("--aggregate", metavar="A", help="mean_on_last_20_percents (the default), last, max, min, avg or auc")
    add(
        "--statistic",
        type=str.lower,
        choices=("iqm", "mean", "median", "optimality_gap"),
        help="default: iqm",
    )
    add("--interval", choices=("t", "percentile", "stderr", "spread"), help="default: t")
    add("--confidence", type=float, metavar="C", help="default: 0.95")
    add("--bar", metavar="KEY", help="algorithm (the default), task, storage, experiment or a config key")
    add("--group", metavar="KEY", help="what the bars are compared within (default: task)")
    add(
        "--normalise",
        "--normalize",
        choices=("auto", "none", "min-max", "baseline", "reference"),
        help="default: auto, which is min-max where several tasks are pooled",
    )
    add("--baseline", metavar="NAME", help="the algorithm whose mean counts as 1")
    add("--reference", metavar="FILE", help="a table of task, low and high: the scores that count as 0 and 1")
    add("--include-unfinished", action="store_true", help="score crashed and unfinished runs too")
    add("--pool", action="store_true", help="count runs with different hyperparameters as seeds")
    add("--whole-runs", action="store_true", help="score each run at its own end, though budgets differ")
    add("--lower-is-better", action="store_true", help="for a loss or a cost")
    add(
        "--names-are",
        choices=("algorithms", "tasks", "seeds"),
        help="what unfamiliar names of folders, files or columns stand for",
    )
    add("--layout", metavar="PATTERN", help="the end of each run's path: {task}/{algorithm}_seed{seed}_*")
    add(
        "--column",
        action="append",
        metavar="ROLE=NAME",
        help="a table's algorithm, task, seed or step column; the name row numbers the rows",
    )
    add("--out", type=Path, metavar="FILE", help="export a .csv, .md, .tex, or alfred's .pkl")
    add(
        "--checkpoint", choices=("final", "best"), help="which one evaluation_runs rolls out (default: final)"
    )
    add("--episodes", type=int, metavar="N", help="for evaluation_runs (default: 100)")
    add("--seed", type=int, metavar="S", help="episode i starts from seed S+i (default: 0)")
    add_overwrite_option(parser)
    add_options(parser, ComputeOptions)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.seeds.api import compare
    from rollscope.seeds.exports import export_outputs
    from rollscope.seeds.from_rollouts import rollout_or_path

    if arguments.out is not None:
        export_outputs(
            arguments.out, arguments.overwrite, [*arguments.paths, *filter(None, [arguments.reference])]
        )
    given = {name: value for name in _OPTIONS if (value := getattr(arguments, name, None)) is not None}
    given["columns"] = dict(text.partition("=")[::2] for text in arguments.column or ())
    with progress_bar("episodes") as progress:
        comparison = compare(*map(rollout_or_path, arguments.paths), progress=progress, **given)
    written = [] if arguments.out is None else comparison.save(arguments.out, overwrite=arguments.overwrite)
    parts = (
        "advice",
        "method",
        "runs",
        "groups",
        "cells",
        "duels",
        "improvements",
        "notes",
        "problems",
    )
    document = {
        "verdict": comparison.headline(),
        **{part: getattr(comparison, part) for part in parts},
        "written": written,
    }
    emit(arguments, document, "\n".join([_as_text(comparison), *(f"Wrote {path}" for path in written)]))
    return int(bool(comparison.problems))


def _as_text(comparison: "Comparison") -> str:
    from rollscope.seeds.tables import selection_rows, summary_table, unshared_table
    from rollscope.wording import number_text

    paragraphs = [f"{comparison.headline()}\n{comparison.advice}".strip()]
    tables = summary_table(comparison._analysis, shared_only=True), unshared_table(comparison._analysis)
    paragraphs += [*(table_text(columns, rows) for columns, rows in tables if rows), comparison.method]
    if chosen := selection_rows(comparison._analysis, comparison._evaluations):
        rows = [
            [number_text(cell) if isinstance(cell, float) else cell for cell in row.values()]
            for row in chosen
        ]
        paragraphs.append(table_text(list(chosen[0]), rows))
    if comparison.notes:
        paragraphs.append("\n".join(f"- {note}" for note in comparison.notes))
    return "\n\n".join(paragraphs)
