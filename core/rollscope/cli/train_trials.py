"""After `rollscope train bc` or `airl`: the trial of what was learned, beside its demonstrator."""

import argparse
from typing import Any

from rollscope.cli.output import progress_bar
from rollscope.errors import RollscopeError
from rollscope.files import existing_path


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("afterwards, a trial beside the demonstrator").add_argument
    add("--episodes", type=int, default=20, metavar="N", help="0 skips it (default: 20)")
    add("--temperature", type=float, metavar="T", help="0 is greedy (default: 0, and 1 on Atari)")
    add("--epsilon", type=float, default=0.0, metavar="E", help="the learner's share of random actions")
    add("--demonstrator", metavar="POLICY", help="the checkpoint that played a file's demonstrations")


def check_options(arguments: argparse.Namespace) -> None:
    """So that a bad flag is refused now, and not after the training."""
    from rollscope.imitation.results import TrialOptions

    TrialOptions(**_options(arguments))
    if arguments.demonstrator:
        existing_path(arguments.demonstrator)


def add_trial(row: dict[str, Any], arguments: argparse.Namespace) -> list[str]:
    """Play a run, put the outcome in its row of the JSON, and give the lines to print."""
    from rollscope.imitation.api import load_imitator

    row["trial"] = None
    if row["error"] or not arguments.episodes:
        return []
    try:
        with progress_bar("episodes") as progress:
            played = load_imitator(row["path"]).evaluate(progress=progress, **_options(arguments))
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


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("temperature", "epsilon", "max_steps", "demonstrator")
    return {"episodes": arguments.episodes or 1, **{name: getattr(arguments, name, None) for name in names}}
