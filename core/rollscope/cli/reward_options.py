"""The flags that name episodes, which `fit` and `audit` share."""

import argparse

from rollscope.cli.options import add_options, given_options
from rollscope.rollout_options import ComputeOptions, RolloutOptions
from rollscope.specs import Json


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a rollout id or a demonstration file; or a checkpoint, a folder, noop or random to roll out",
    )
    parser.add_argument("--env", metavar="ID", help="the env of demonstration files, noop and random")
    add_options(parser, RolloutOptions, only=["episodes", "seed", "epsilon", "max_steps"])
    add_options(parser, ComputeOptions)


def rollout_options(arguments: argparse.Namespace) -> Json:
    """`main` has already seen to the cluster and the imports."""
    return {**given_options(arguments, RolloutOptions), "workers": getattr(arguments, "workers", None)}
