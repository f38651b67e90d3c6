"""`rollscope watch`: evaluate checkpoints as a training run writes them."""

import argparse
from contextlib import suppress
from typing import TYPE_CHECKING

from rollscope.cli.options import (
    Commands,
    add_command,
    add_options,
    add_rollout_options,
    read_options,
    rollout_options,
)
from rollscope.cli.output import emit, warn
from rollscope.cli.rollout import rollout_json, rollouts_text
from rollscope.rollouts.options import WatchOptions

if TYPE_CHECKING:
    from rollscope.rollouts.results import Rollout


def add_parser(commands: Commands) -> None:
    parser = add_command(commands, "watch", "evaluate a folder's checkpoints as they appear", run)
    parser.add_argument("folder", metavar="FOLDER", help="where training saves; it may still be empty")
    add_options(parser, WatchOptions)
    add_rollout_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.rollouts.api import watch_folder

    watch = watch_folder(
        arguments.folder, until=read_options(arguments, WatchOptions), **rollout_options(arguments)
    )
    warn(f"Watching {arguments.folder}. The dashboard's Rollouts page charts the results. Ctrl-C stops.")
    told: set[str] = set()
    # Ctrl-C is how a watch is meant to end.
    with suppress(KeyboardInterrupt):
        for results in watch.updates():
            for line in map(_line, results):
                if line not in told:
                    told.add(line)
                    warn(line)
    watch.cancel()
    results = watch.results()
    document = {"rollouts": list(map(rollout_json, results))}
    emit(arguments, document, rollouts_text(results) or "No checkpoint appeared.")
    return int(any(rollout.error for rollout in results))


def _line(rollout: "Rollout") -> str:
    from rollscope.stats.intervals import interval_text
    from rollscope.wording import number_text

    if rollout.error or rollout.mean is None:
        return f"{rollout.name} failed: {rollout.error}"
    return f"{rollout.name}: {number_text(rollout.mean.value)} {interval_text(rollout.mean, 'episode')}"
