"""`rollscope scan`, `workspace` and `doctor`: what folders and the workspace hold, and what works here."""

import argparse
import sys
import time
from dataclasses import asdict
from itertools import groupby

from rollscope.cli.options import Commands, add_command, add_import_option
from rollscope.cli.output import emit, table_text, warn
from rollscope.errors import RollscopeError, UsageError
from rollscope.files import short_path
from rollscope.wording import counted, size_text

_MOST_LISTED = 20


def add_scan(commands: Commands) -> None:
    parser = add_command(commands, "scan", "list the checkpoints, logs and rewards in some folders", _scan)
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="folders or files; 'demo' is the bundled demo"
    )
    add_import_option(parser)


def _scan(arguments: argparse.Namespace) -> int:
    from rollscope.formats.items import Item
    from rollscope.workspace.folders import nothing_found, scan, source_path

    found: dict[str, Item] = {}
    refused: list[Item] = []
    for path in arguments.paths:
        try:
            if not (listed := scan(path)):
                raise nothing_found(source_path(path))
            found |= {item.path: item for item in listed}
        except RollscopeError as error:
            refused.append(Item(path=path, kind="unreadable", format="unknown", problem=str(error)))
    if not found:
        message = "\n".join(str(item.problem) for item in refused)
        if not arguments.json:
            raise UsageError(message)
        warn(f"rollscope: {message}")

    items = [*found.values(), *refused]
    problems = [item.problem for item in items if item.problem]
    fields = ["kind", "format", "env", "algorithm", "seed", "step"]
    rows = [[*(getattr(item, name) for name in fields), short_path(item.path)] for item in items]
    table = table_text([*fields, "path"], rows)
    text = "\n".join([table, *(f"Problem: {problem}" for problem in problems)])
    emit(arguments, {"items": [asdict(item) for item in items]}, text)
    return 2 if not found else int(bool(problems))


def add_workspace(commands: Commands) -> None:
    summary = "show the workspace's size, and delete what it holds"
    parser = add_command(commands, "workspace", summary, _workspace)
    add = parser.add_argument
    deleting = parser.add_mutually_exclusive_group()
    deleting.add_argument("--delete", nargs="+", metavar="ID", help="delete these results, as listed")
    deleting.add_argument(
        "--delete-all", action="store_true", help="delete every result; pins and trained files stay"
    )
    add("--yes", action="store_true", help="with --delete-all, do not ask first")
    add("--clear-films", action="store_true", help="they are made again when watched")
    add("--film-cap", type=float, metavar="MB", help="keep at most this much film from now on")


def _workspace(arguments: argparse.Namespace) -> int:
    from rollscope.library import api
    from rollscope.library.results import PARTS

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


def add_doctor(commands: Commands) -> None:
    summary = "check the extras, rendering and the workspace, each with its fix"
    add_command(commands, "doctor", summary, _doctor)


def _doctor(arguments: argparse.Namespace) -> int:
    from rollscope.library.api import examine

    findings, lines = list(examine()), []
    width = max(len(finding.name) for finding in findings)
    for area, group in groupby(findings, key=lambda finding: finding.area):
        lines.append(area.title())
        for finding in group:
            lines.append(f"  {finding.state:<7}  {finding.name:<{width}}  {finding.detail}")
            if finding.fix:
                lines.append(f"  {'':<7}  {'':<{width}}  Fix: {finding.fix}")
    emit(arguments, {"findings": list(map(asdict, findings))}, "\n".join(lines))
    return int(any(finding.state == "broken" for finding in findings))
