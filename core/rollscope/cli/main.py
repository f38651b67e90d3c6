"""Parses the command line, and turns errors into messages and exit codes."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any

from rollscope.cli import (
    audit,
    bound,
    check,
    compare,
    compose,
    convert,
    crossplay,
    demos,
    doctor,
    fit,
    report,
    rollout,
    scan,
    train,
    watch,
    workspace,
)
from rollscope.cli import open as open_command
from rollscope.cli.output import emit, warn
from rollscope.errors import RollscopeError
from rollscope.user_code import import_modules
from rollscope.workspace.cluster.choice import using_cluster

COMMANDS = (
    open_command,
    scan,
    rollout,
    watch,
    check,
    audit,
    fit,
    bound,
    compose,
    crossplay,
    compare,
    demos,
    convert,
    train,
    report,
    workspace,
    doctor,
)
BAD_INPUT, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args((sys.argv[1:] if argv is None else argv) or ["open"])
    arguments.stdout = sys.stdout
    try:
        # What a user's module or an env prints must not end up in the JSON.
        with redirect_stdout(sys.stderr if arguments.json else sys.stdout), using_cluster(arguments.cluster):
            import_modules(arguments.imports)
            return int(arguments.handler(arguments))
    except RollscopeError as error:
        warn(f"rollscope: {error}")
        if arguments.json:
            emit(arguments, {"error": str(error)}, "")
        return BAD_INPUT
    except KeyboardInterrupt:
        warn("rollscope: stopped. Finished episodes are kept, so the same command carries on from here.")
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def run_and_exit() -> int:
    """The console command. Python would otherwise wait for unfinished jobs on its way out."""
    # A code page such as cp1252 lacks most letters, and a name in a result must not stop the printing.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return main()
    finally:
        from rollscope.workspace.home import close_workspaces

        close_workspaces()


class _Parser(argparse.ArgumentParser):
    """Refuses shortened flags: a later release's new flag could make one ambiguous, and break a script."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="rollscope",
        description="Roll out, film and compare RL checkpoints. With no command, open the demo.",
    )
    parser.add_argument("--version", action="version", version=f"rollscope {version('rollscope')}")
    parser.set_defaults(json=False, imports=[], cluster=None)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(commands)
    return parser
