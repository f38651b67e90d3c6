"""`rollscope compare`: say which algorithm wins."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.cli.options import Commands, add_command, add_options, given_options, read_options
from rollscope.cli.output import emit, table_text
from rollscope.naming_options import NamingOptions
from rollscope.progress import terminal_bar
from rollscope.rollout_options import ComputeOptions
from rollscope.seeds.options import CompareOptions, EvaluationOptions
from rollscope.wording import number_text

if TYPE_CHECKING:
    from rollscope.seeds.results import Comparison

_JSON_PARTS = ("advice", "method", "runs", "groups", "cells", "duels", "improvements", "notes", "problems")


def add_compare(commands: Commands) -> None:
    summary = "say which algorithm wins, from logs or tables of scores"
    parser = add_command(commands, "compare", summary, run, writes=True)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a folder of runs, a log, a table, a rollout id, or demo")
    add_options(parser, CompareOptions)
    add("--normalize", dest="normalise", default=argparse.SUPPRESS, metavar="HOW", help="as --normalise")
    add_options(parser, NamingOptions, only=["names_are", "layout"])
    roles = "a table's algorithm, task, seed or step column; the name row numbers the rows"
    add("--column", action="append", metavar="ROLE=NAME", help=roles)
    add("--out", type=Path, metavar="FILE", help="export a .csv, .md, .tex, or alfred's .pkl")
    fresh = parser.add_argument_group("evaluation_runs", "For scores from fresh episodes.")
    add_options(fresh, EvaluationOptions)
    add_options(fresh, ComputeOptions)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.rollouts.api import find_rollout, is_rollout_id
    from rollscope.seeds.api import compare
    from rollscope.seeds.results import export_outputs

    options = read_options(arguments, CompareOptions)
    if arguments.out is not None:
        inputs = [*arguments.paths, *filter(None, [getattr(arguments, "reference", None)])]
        export_outputs(arguments.out, arguments.overwrite, inputs)
    columns = dict(text.partition("=")[::2] for text in arguments.column or ())
    with terminal_bar("episodes") as progress:
        comparison = compare(
            *(find_rollout(text) if is_rollout_id(text) else text for text in arguments.paths),
            options=options,
            naming=NamingOptions(**given_options(arguments, NamingOptions), columns=columns),
            plan=read_options(arguments, EvaluationOptions),
            compute=read_options(arguments, ComputeOptions),
            progress=progress,
        )
    written = [] if arguments.out is None else comparison.save(arguments.out, overwrite=arguments.overwrite)
    parts = {part: getattr(comparison, part) for part in _JSON_PARTS}
    document = {"verdict": comparison.headline(), **parts, "written": written}
    emit(arguments, document, "\n".join([_as_text(comparison), *(f"Wrote {path}" for path in written)]))
    return int(bool(comparison.problems))


def _as_text(comparison: "Comparison") -> str:
    paragraphs = [f"{comparison.headline()}\n{comparison.advice}".strip()]
    paragraphs += [table_text(columns, rows) for columns, rows in comparison.summary_tables() if rows]
    paragraphs.append(comparison.method)
    if chosen := comparison.selection:
        rows = [
            [number_text(cell) if isinstance(cell, float) else cell for cell in row.values()]
            for row in chosen
        ]
        paragraphs.append(table_text(list(chosen[0]), rows))
    if comparison.notes:
        paragraphs.append("\n".join(f"- {note}" for note in comparison.notes))
    return "\n\n".join(paragraphs)
