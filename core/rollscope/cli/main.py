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
    compare,
    compose,
    crossplay,
    demos,
    diff,
    failures,
    library,
    report,
    rewards,
    rollouts,
    stress,
    train,
)
from rollscope.cli.open import add_open
from rollscope.cli.output import emit, warn
from rollscope.errors import RollscopeError
from rollscope.user_code import import_modules
from rollscope.workspace.cluster.choice import using_cluster

COMMANDS = (
    add_open,
    library.add_scan,
    rollouts.add_rollout,
    rollouts.add_watch,
    diff.add_diff,
    diff.add_check,
    diff.add_best,
    failures.add_failures,
    failures.add_branch,
    stress.add_stress,
    rewards.add_audit,
    rewards.add_fit,
    rewards.add_bound,
    compose.add_compose,
    crossplay.add_crossplay,
    compare.add_compare,
    demos.add_demos,
    demos.add_convert,
    train.add_train,
    report.add_report,
    report.add_figures,
    library.add_workspace,
    library.add_doctor,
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
        # `--help` opens no workspace, and should not wait for that import.
        if home := sys.modules.get("rollscope.workspace.home"):
            home.close_workspaces()


class _Parser(argparse.ArgumentParser):
    """Refuses shortened flags: a later release's new flag could make one ambiguous, and break a script."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)


def make_parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = _Parser(
        prog="rollscope",
        description="Roll out, film and compare RL checkpoints. With no command, open the demo.",
    )
    parser.add_argument("--version", action="version", version=f"rollscope {version('rollscope')}")
    parser.set_defaults(json=False, imports=[], cluster=None)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add in COMMANDS:
        add(commands)
    return parser
