"""`rollscope report`, one file to take to the meeting, and `rollscope figures`, files for a paper."""

import argparse
from dataclasses import asdict
from typing import Any, get_args

from rollscope.cli.options import Commands, add_command, add_options, read_options
from rollscope.cli.output import emit, warn
from rollscope.progress import terminal_bar
from rollscope.report.options import FigureFormat, FigureOptions, SizeOptions
from rollscope.rollout_options import ComputeOptions, EpisodeOptions
from rollscope.rollouts.options import MetricOptions
from rollscope.wording import counted, size_text


def add_report(commands: Commands) -> None:
    summary = "write a folder's results, or the pinboard, as one file"
    parser = add_command(commands, "report", summary, run, writes=True)
    add = parser.add_argument
    add("--out", required=True, metavar="FILE", help="ending in .html, .pptx, .pdf or .zip")
    add("--title", metavar="TEXT", help="the report's title")
    add("--keep-paths", action="store_true", help="leave this machine's paths in")
    add_options(parser, SizeOptions)
    _add_source(parser)


def add_figures(commands: Commands) -> None:
    summary = "write a folder's charts and film strips, or the pinboard's, for a paper"
    parser = add_command(commands, "figures", summary, run_figures, writes=True)
    add = parser.add_argument
    add("--out", required=True, metavar="FOLDER", help="where to write them")
    add("--format", choices=get_args(FigureFormat), default="pdf", type=str.lower, help="(default: pdf)")
    add("--only", default="", metavar="TEXT", help="only those with this in their title")
    add_options(parser, FigureOptions)
    _add_source(parser)


def _add_source(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", metavar="FOLDER", help="a folder, or demo (default: the pinboard)")
    add("--board", metavar="TITLE", help="which pinboard (default: the one last opened)")
    add_options(parser, EpisodeOptions)
    add_options(parser, MetricOptions)
    add_options(parser, ComputeOptions)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.report.api import write_report

    size = read_options(arguments, SizeOptions)
    with terminal_bar("parts") as progress:
        report = write_report(
            arguments.folder,
            out=arguments.out,
            title=arguments.title,
            keep_paths=arguments.keep_paths,
            size=size,
            progress=progress,
            **_source(arguments),
        )
    for error in report.errors:
        warn(f"rollscope: {error}")
    if report.path.suffix.lower() in (".html", ".pptx") and report.size > (size.most_bytes or report.size):
        warn(f"rollscope: it is over {size.max_mb:g} MB even with its films compressed. Report on less.")
    document = {
        "path": report.path,
        "bytes": report.size,
        "pins": report.titles,
        "errors": report.errors,
        "notes": report.notes,
    }
    lines = [
        *(f"Left out: {note}" for note in report.notes),
        f"Wrote {report.path} ({counted(len(report.titles), 'pin')}, {size_text(report.size)})",
    ]
    emit(arguments, document, "\n".join(lines))
    return int(bool(report.errors))


def run_figures(arguments: argparse.Namespace) -> int:
    from rollscope.report.api import write_figures

    with terminal_bar("parts") as progress:
        written = write_figures(
            arguments.folder,
            out=arguments.out,
            format=arguments.format,
            only=arguments.only,
            look=read_options(arguments, FigureOptions),
            progress=progress,
            **_source(arguments),
        )
    for error in written.errors:
        warn(f"rollscope: {error}")
    lines = [" ".join([f"Wrote {one.path}", *(f"({note})" for note in one.notes)]) for one in written.figures]
    emit(arguments, asdict(written), "\n".join(lines))
    return int(bool(written.errors))


def _source(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "board": arguments.board,
        "overwrite": arguments.overwrite,
        "options": read_options(arguments, EpisodeOptions),
        "scoring": read_options(arguments, MetricOptions),
        "compute": read_options(arguments, ComputeOptions),
    }
