"""`rollscope convert`: demonstrations from one format to another."""

import argparse
from pathlib import Path

from rollscope.cli.options import Commands, add_command, add_import_option, add_overwrite_option
from rollscope.cli.output import emit
from rollscope.demos.options import FORMATS


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "convert", "write demonstrations in another format", _run)
    add = parser.add_argument
    add("source", metavar="SOURCE")
    add("target", metavar="TARGET", type=Path, help=".pkl, .lmdb, .npy, or no suffix for Minari")
    add("--format", "--to", help=f"{FORMATS}, or lmdb-pairs (default: by the target's name)")
    add("--env", metavar="ID", help="the env that they were recorded in, where the file does not say")
    add("--mission", default="", metavar="WORDS", help="keep only missions with all these words")
    add("--unique", action="store_true", help="leave out repeats")
    add("--pairs", type=int, default=0, metavar="N", help="draw N snippet pairs, and write a pair set")
    add("--whole-pairs", type=int, default=0, metavar="N", help="draw N pairs of whole episodes")
    add("--seed", type=int, default=0, metavar="S", help="for drawing pairs (default: 0)")
    add_overwrite_option(parser)
    add_import_option(parser)


def _run(arguments: argparse.Namespace) -> int:
    from rollscope.demos.api import open_demos

    demos = open_demos(arguments.source, env=arguments.env)
    demos = demos.select(mission=arguments.mission, unique=arguments.unique)
    if arguments.pairs or arguments.whole_pairs:
        demos = demos.with_pairs(arguments.pairs, arguments.whole_pairs, seed=arguments.seed)
    form = demos.format_for(arguments.target, arguments.format)
    losses = demos.save(arguments.target, form, overwrite=arguments.overwrite)
    contents = demos.contents
    document = {
        "path": arguments.target.absolute(),
        "format": form,
        "episodes": len(demos),
        "losses": losses,
        "notes": contents.notes,
        "problems": contents.problems,
    }
    lines = [
        f"Wrote {len(demos):,} demonstrations to {arguments.target}, from {contents.format} to {form}.",
        *(f"Note: {note}" for note in (*losses, *demos.notes)),
    ]
    emit(arguments, document, "\n".join(lines))
    return 1 if contents.problems else 0
