"""After `rollscope train bc` or `airl`: the trial of what was learned, beside its demonstrator."""

import argparse
from typing import Any

from rollscope.cli import options as flags
from rollscope.cli.output import progress_bar
from rollscope.errors import RollscopeError
from rollscope.files import existing_path
from rollscope.imitation.options import TrialOptions


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("afterwards, a trial beside the demonstrator")
    group.add_argument("--episodes", type=int, default=20, metavar="N", help="0 skips it (default: 20)")
    flags.add_options(group, TrialOptions, only=["temperature", "epsilon", "demonstrator"])


def check_options(arguments: argparse.Namespace) -> None:
    """So that a bad flag is refused now, and not after the training."""
    if demonstrator := _options(arguments).demonstrator:
        existing_path(demonstrator)


def add_trial(row: dict[str, Any], arguments: argparse.Namespace) -> list[str]:
    """Play a run, put the outcome in its row of the JSON, and give the lines to print."""
    from rollscope.imitation.api import load_imitator

    row["trial"] = None
    if row["error"] or not arguments.episodes:
        return []
    try:
        with progress_bar("episodes") as progress:
            played = load_imitator(row["path"]).evaluate(options=_options(arguments), progress=progress)
        row["trial"] = {
            "gap_closed": played.gap_closed,
            "success_rates": played.success_rates,
            "rollouts": {
                role: {"id": one.id, "returns": one.returns} for role, one in played.rollouts.items()
            },
            "notes": played.notes,
        }
        return [f"  {line}" for line in (played.headline(), *played.notes)]
    except RollscopeError as error:
        row["error"] = str(error)
        return [f"  Its trial failed: {error}"]


def _options(arguments: argparse.Namespace) -> TrialOptions:
    given = flags.given_options(arguments, TrialOptions)
    given["episodes"] = arguments.episodes or 1
    return TrialOptions(**given)
