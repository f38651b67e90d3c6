"""`rollscope workspace`: show its size, cap its films, delete results."""

import argparse
import sys
import time
from dataclasses import asdict

from rollscope.cli.options import Commands, add_command
from rollscope.cli.output import emit, table_text, warn
from rollscope.errors import UsageError

_MOST_LISTED = 20


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "workspace", "show the workspace's size, and delete what it holds", run)
    deleting = parser.add_mutually_exclusive_group()
    deleting.add_argument("--delete", nargs="+", metavar="ID", help="delete these results, as listed")
    deleting.add_argument(
        "--delete-all", action="store_true", help="delete every result; pins and trained files stay"
    )
    parser.add_argument("--yes", action="store_true", help="with --delete-all, do not ask first")
    parser.add_argument("--clear-films", action="store_true", help="they are made again when watched")
    parser.add_argument(
        "--film-cap", type=float, metavar="MB", help="keep at most this much film from now on"
    )


def run(arguments: argparse.Namespace) -> int:
    from rollscope.library import api
    from rollscope.library.results import PARTS
    from rollscope.wording import counted, size_text

    if arguments.delete_all and not arguments.yes:
        _confirm(counted(len(api.stored_results()), "result"))
    if arguments.film_cap is not None:
        api.set_film_cap(arguments.film_cap)
    if arguments.delete:
        api.delete_results(arguments.delete)
    if arguments.delete_all:
        api.delete_all_results()
    if arguments.clear_films:
        api.clear_films()

    usage, results = api.workspace_usage(), api.stored_results()
    document = {
        "path": usage.root,
        "size": usage.total,
        "parts": usage.parts,
        "film_cap": usage.film_cap,
        "results": list(map(asdict, results)),
    }
    cap = {"films": f" of at most {size_text(usage.film_cap)}"}
    parts = [(PARTS[part], size_text(size) + cap.get(part, "")) for part, size in usage.parts.items()]
    rows = [
        (one.id, time.strftime("%Y-%m-%d %H:%M", time.localtime(one.created)), size_text(one.size), one.title)
        for one in results[:_MOST_LISTED]
    ]
    blocks = [f"{usage.root} takes {size_text(usage.total)}.", table_text(["part", "size"], parts)]
    if rows:
        blocks.append(table_text(["id", "when", "size", "result"], rows))
    if len(results) > len(rows):
        blocks.append(f"--json lists the {len(results) - len(rows):,} older results too.")
    emit(arguments, document, "\n\n".join(blocks))
    return 0


def _confirm(results: str) -> None:
    if not sys.stdin.isatty():
        raise UsageError(f"--delete-all would delete {results}, and there is no terminal to ask. Add --yes.")
    warn(f"Delete {results}, and all films and reward scores? Type yes to go on.")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("Nothing was deleted.")
