"""`rollscope report`: one file to take to the meeting."""

import argparse

from rollscope.cli.options import Commands, add_command, add_options, read_options
from rollscope.cli.output import emit, warn
from rollscope.progress import terminal_bar
from rollscope.rollout_options import ComputeOptions, EpisodeOptions
from rollscope.rollouts.options import MetricOptions
from rollscope.wording import counted, size_text


def add_report(commands: Commands) -> None:
    summary = "write a folder's results, or the pinboard, as one file"
    parser = add_command(commands, "report", summary, run, writes=True)
    add = parser.add_argument
    add("folder", nargs="?", metavar="FOLDER", help="a folder, or demo (default: the pinboard)")
    add("--out", required=True, metavar="FILE", help="ending in .html, .pptx, .pdf or .zip")
    add("--board", metavar="TITLE", help="which pinboard (default: the one last opened)")
    add("--title", metavar="TEXT", help="the report's title")
    add("--keep-paths", action="store_true", help="leave this machine's paths in")
    add_options(parser, EpisodeOptions)
    add_options(parser, MetricOptions)
    add_options(parser, ComputeOptions)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.report.api import write_report

    with terminal_bar("parts") as progress:
        report = write_report(
            arguments.folder,
            out=arguments.out,
            board=arguments.board,
            title=arguments.title,
            keep_paths=arguments.keep_paths,
            overwrite=arguments.overwrite,
            options=read_options(arguments, EpisodeOptions),
            scoring=read_options(arguments, MetricOptions),
            compute=read_options(arguments, ComputeOptions),
            progress=progress,
        )
    for error in report.errors:
        warn(f"rollscope: {error}")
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
