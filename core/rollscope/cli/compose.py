"""`rollscope compose`: run low levels under high levels, and film them."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollscope.cli.options import Commands, add_command, add_options, given_options, read_options
from rollscope.cli.output import emit, table_text, warn
from rollscope.errors import RollscopeError, UsageError
from rollscope.files import DEMO_FOLDER, existing_path
from rollscope.hierarchy.options import (
    MOST_FILMS,
    Metric,
    OwnOptions,
    SweepOptions,
    TransferOptions,
    read_task_options,
)
from rollscope.outputs import Output
from rollscope.progress import terminal_bar
from rollscope.rollout_options import ComputeOptions

if TYPE_CHECKING:
    from rollscope.hierarchy.results import Pair, Sweep
    from rollscope.workspace.jobs import Job


def add_compose(commands: Commands) -> None:
    parser = add_command(commands, "compose", "run every low level under every high level", run, writes=True)
    add = parser.add_argument
    add("folders", nargs="*", metavar="FOLDER", help="holds levels of both kinds; try 'demo'")
    for role in ("low", "high"):
        add(
            f"--{role}",
            nargs="+",
            action="extend",
            default=[],
            metavar="PATH",
            help="runs, or folders of runs; with --env, any checkpoints or MODULE:function",
        )
    add_options(parser, SweepOptions, only=["task", "k", "pairing", "episodes", "seed"])
    add("--maze", metavar="FILE", help="a maze drawn with # . S and G, in place of the U")
    add("--goals", choices=("fixed", "sampled"), help="default: the task's own way")
    add("--transfer", metavar="BODY", help="compare zero-shot, repairs and scratch on this body")
    add("--diagnose", action="store_true", help="say which level holds each pair back")
    add_options(parser.add_argument_group("your own levels on your own env"), OwnOptions)
    add_options(parser, ComputeOptions)
    films = "a .gif or .mp4 of up to nine cells, or a folder for one GIF each"
    add("--video", type=Path, metavar="FILE", help=films)
    add("--camera", choices=("top", "3d"), default="top", help="3d is for MuJoCo bodies")
    add("--csv", type=Path, metavar="FILE", help="also write the table here")


def run(arguments: argparse.Namespace) -> int:
    from rollscope.hierarchy.api import check_film_path

    if arguments.video is not None:
        check_film_path(arguments.video, arguments.overwrite)
    if arguments.csv is not None:
        _table_output(arguments)
    job = _start(arguments)
    refused = list(dict.fromkeys(cell.error for cell in job.results().cells if cell.error))
    for error in refused:
        warn(f"rollscope: {error}")
    with terminal_bar("episodes") as progress:
        sweep = job.wait(progress)

    written: list[Path] = []
    output_errors: list[str] = []
    for path, write in ((arguments.csv, _write_table), (arguments.video, _film)):
        try:
            written += [] if path is None else write(sweep, arguments)
        except RollscopeError as error:
            output_errors.append(str(error))
            warn(f"rollscope: {path} was not written, but the scores stand. {error}")
    document = {
        "cells": [{**cell.table_row(), "pairs": list(map(_pair_json, cell.pairs))} for cell in sweep.cells],
        "notes": sweep.notes,
        "episodes_run": job.record().result["ran"],
        "files": written,
        "output_errors": output_errors,
    }
    emit(arguments, document, "\n".join([_as_text(sweep, refused), *(f"Wrote {path}" for path in written)]))
    return int(bool(output_errors) or any(cell.error for cell in sweep.cells))


def _start(arguments: argparse.Namespace) -> "Job[Sweep]":
    from rollscope.hierarchy.api import start_sweep, start_transfer_comparison

    if not (arguments.folders or arguments.high):
        raise UsageError("Give --low and --high, or a folder that holds both. Try: rollscope compose demo")
    given, compute = given_options(arguments, SweepOptions), read_options(arguments, ComputeOptions)
    given["task_options"] = read_task_options(arguments.maze, arguments.goals)
    own = read_options(arguments, OwnOptions)
    if own.changed() and (arguments.folders or arguments.transfer):
        raise UsageError("Give levels of your own with --low, --high and --env, and no folder or --transfer.")
    if arguments.maze:
        given.setdefault("task", "maze")
    if arguments.transfer is not None:
        given.pop("pairing", None)
        paths = [*arguments.folders, *arguments.low, *arguments.high]
        options = TransferOptions(body=arguments.transfer, **given)
        return start_transfer_comparison(paths, options=options, compute=compute)
    # The demo's repaired levels belong to --transfer.
    low, high = (
        getattr(arguments, role)
        or [
            f"demo/hierarchy/{role}" if existing_path(path) == DEMO_FOLDER else path
            for path in arguments.folders
        ]
        for role in ("low", "high")
    )
    return start_sweep(low, high, options=SweepOptions(**given), own=own, compute=compute)


def _table_output(arguments: argparse.Namespace) -> Output:
    inputs = [*arguments.folders, *arguments.low, *arguments.high, *filter(None, [arguments.maze])]
    return Output.at(arguments.csv, overwrite=arguments.overwrite, inputs=inputs)


def _write_table(sweep: "Sweep", arguments: argparse.Namespace) -> list[Path]:
    return [_table_output(arguments).write(sweep.csv_text())]


def _film(sweep: "Sweep", arguments: argparse.Namespace) -> list[Path]:
    pairs = [cell.scored[0] for cell in sweep.cells if cell.scored]
    path, camera, overwrite = arguments.video, arguments.camera, arguments.overwrite
    if path.is_dir():
        return [
            pair.save_film(path, camera=camera if pair.has_3d_view else "top", overwrite=overwrite)
            for pair in pairs
        ]
    if len(pairs) > MOST_FILMS:
        warn(f"rollscope: the video shows the first {MOST_FILMS} of {len(pairs)} cells.")
    return [sweep.save_film(path, camera=camera, overwrite=overwrite)]


def _pair_json(pair: "Pair") -> dict[str, Any]:
    names = ("low", "high", "low_seed", "high_seed", "rollout", "culprit", "error")
    return {
        **{name: getattr(pair, name) for name in names},
        "settings": list(map(asdict, pair.settings)),
        "verdict": pair.headline() if pair.scores.is_measured else None,
        "mean_return": pair.mean_return,
        "success_rate": pair.success_rate,
        "returns": pair.scores.returns,
        "successes": pair.scores.successes,
        "ideal_success_rate": pair.ideal_scores.success_rate,
        "direct_success_rate": pair.direct_scores.success_rate,
        "skill_shares": pair.scores.skills,
        "tracking": pair.scores.tracking and asdict(pair.scores.tracking),
    }


def _as_text(sweep: "Sweep", already_shown: list[str]) -> str:
    columns = ["method", "low", "high", "task", "success", "return", "seeds"]
    scores: tuple[Metric, ...] = ("success_rate", "mean_return")
    rows = [
        [cell.label, cell.low, cell.high, cell.task, *map(cell.score_text, scores), cell.seeds]
        for cell in sweep.cells
    ]
    measured = [pair for cell in sweep.cells for pair in cell.pairs if pair.scores.is_measured]
    diagnosed = [pair for pair in measured if pair.env or pair.ideal_scores.seeds]
    first = 0 if sweep.compares_methods else 1
    lines = [
        table_text(columns[first:], [row[first:] for row in rows]),
        f"\nEvery pair played the same {sweep.episodes} episodes; brackets give the lowest and highest pair.",
        *(f"{pair.name}: {pair.headline()}" for pair in diagnosed),
        *sweep.notes,
        *(f"Failed: {cell.error}" for cell in sweep.cells if cell.error and cell.error not in already_shown),
    ]
    return "\n".join(lines)
