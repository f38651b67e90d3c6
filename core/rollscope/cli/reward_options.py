"""Flags that the reward commands share."""

import argparse
from typing import TYPE_CHECKING, Any

from rollscope.cli.options import add_options
from rollscope.rollout_options import ComputeOptions, EpisodeOptions

if TYPE_CHECKING:
    from rollscope.rewards.results.reward import OpenedReward

REWARD_HELP = "a fitted reward, a .params net, an ensemble folder, or MODULE:FUNCTION with --import"


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a rollout id or a demonstration file; or a checkpoint, a folder, noop or random to roll out",
    )
    parser.add_argument("--env", metavar="ID", help="the env of demonstration files, noop and random")
    add_options(parser, EpisodeOptions)
    add_options(parser, ComputeOptions)
    parser.add_argument("--epsilon", type=float, default=0.0, metavar="E", help="share of random actions")
    parser.add_argument("--max-steps", type=int, metavar="N", help="cap the episodes that are run")


def rollout_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        name: getattr(arguments, name)
        for name in ("episodes", "seed", "epsilon", "max_steps", "workers")
        if name in arguments
    }


def add_reward_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the reward is opened")
    group.add_argument(
        "--transform", choices=("raw", "sigmoid"), default="raw", help="of each step (default: raw)"
    )
    group.add_argument("--dropout", action="store_true", help="declare a published net to be a dropout net")
    group.add_argument("--chain", metavar="FILE", help="an MCMC chain over the net's features")
    group.add_argument(
        "--burn-in", type=int, metavar="N", help="rows of that chain to discard (default: 5000)"
    )
    group.add_argument(
        "--estimator", choices=("mean", "map"), default="mean", help="of a posterior (default: mean)"
    )


def opened_reward(arguments: argparse.Namespace) -> "OpenedReward":
    from rollscope.rewards.api.sources import load_reward

    names = ("transform", "dropout", "chain", "burn_in", "estimator", "env")
    return load_reward(arguments.reward, **{name: getattr(arguments, name) for name in names})
