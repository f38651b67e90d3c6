"""`rollscope scan`: list what some folders hold."""

import argparse
from dataclasses import asdict

from rollscope.cli.options import Commands, add_command, add_import_option
from rollscope.cli.output import emit, table_text, warn


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "scan", "list the checkpoints, logs and rewards in some folders", run)
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="folders or files; 'demo' is the bundled demo"
    )
    add_import_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.errors import RollscopeError, UsageError
    from rollscope.files import short_path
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
    table = table_text(
        ["kind", "format", "env", "algorithm", "seed", "step", "path"],
        [
            (item.kind, item.format, item.env, item.algorithm, item.seed, item.step, short_path(item.path))
            for item in items
        ],
    )
    text = "\n".join([table, *(f"Problem: {problem}" for problem in problems)])
    emit(arguments, {"items": [asdict(item) for item in items]}, text)
    return 2 if not found else int(bool(problems))
