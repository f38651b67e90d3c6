"""`rollscope crossplay`: mix agents from different teams, and print the matrix of returns."""

import argparse
from dataclasses import asdict
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING

from rollscope.cli.options import Commands, add_command, add_options, read_options
from rollscope.cli.output import emit, table_text, warn
from rollscope.errors import RollscopeError
from rollscope.progress import terminal_bar
from rollscope.rollout_options import ComputeOptions, EpisodeOptions
from rollscope.wording import number_text

if TYPE_CHECKING:
    from rollscope.teams.results import CrossPlay


def add_crossplay(commands: Commands) -> None:
    summary = "mix agents from different seeds or algorithms"
    parser = add_command(commands, "crossplay", summary, run, writes=True)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="teams' model files, or folders of runs")
    add("--task", metavar="T", help="only the teams that were trained on this task")
    add_options(parser, EpisodeOptions)
    add_options(parser, ComputeOptions)
    add(
        "--video",
        type=Path,
        metavar="FILE",
        help="a .gif or .mp4 of the worst mix beside its host's own team",
    )


def run(arguments: argparse.Namespace) -> int:
    from rollscope.teams.api import start_crossplay
    from rollscope.views.inline import check_film_name

    if arguments.video is not None:
        check_film_name(arguments.video, arguments.overwrite)
    options, compute = read_options(arguments, EpisodeOptions), read_options(arguments, ComputeOptions)
    job = start_crossplay(*arguments.paths, task=arguments.task, options=options, compute=compute)
    with terminal_bar("episodes") as progress:
        result = job.wait(progress)
    video, failed = None, any(lineup.error for lineup in result.lineups)
    try:
        video = arguments.video and result.watch().save(arguments.video, overwrite=arguments.overwrite)
    except RollscopeError as error:
        failed = True
        warn(f"rollscope: {arguments.video} was not written, but the scores stand. {error}")
    document = {
        "task": result.task,
        "teams": [
            {"name": one.name, "path": one.path, "error": one.error} for one in result.lineups if one.path
        ],
        "cells": result.cell_rows(),
        "summary": result.summary_rows(),
        "kept": result.kept and asdict(result.kept),
        "verdict": result.verdict,
        "notes": result.notes,
        "video": video,
    }
    emit(arguments, document, "\n".join([_as_text(result), *([f"Wrote {video}"] if video else [])]))
    return int(failed)


def _as_text(result: "CrossPlay") -> str:
    def score(host: str, guest: str) -> str:
        mean = result.cell(host, guest).mean
        if mean is None or mean.high is None:
            return "–" if mean is None else number_text(mean.value)
        return f"{number_text(mean.value)} ({number_text(mean.low)} to {number_text(mean.high)})"

    letters = ascii_uppercase[: len(result.teams)]
    rows = [
        [f"{letter} {host}", *(score(host, guest) for guest in result.teams)]
        for letter, host in zip(letters, result.teams, strict=True)
    ]
    table = table_text(["host", *(f"guest {letter}" for letter in letters)], rows)
    legend = "Each row's team plays with one agent of the column's. Intervals are 95%, over episodes."
    return "\n".join([table, "", legend, result.headline(), *result.notes])
