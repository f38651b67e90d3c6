"""Flags that several commands share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from rollscope import specs

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse.Action

Handler = Callable[[argparse.Namespace], int]
"""Returns the exit code: 0, or 1 if any item failed. A `RollscopeError` that escapes gives 2."""


def add_command(commands: Commands, name: str, summary: str, handler: Handler) -> argparse.ArgumentParser:
    """A command that takes `--json`."""
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--json", action="store_true", help="print one JSON document and nothing else")
    parser.set_defaults(handler=handler)
    return parser


def add_import_option(parser: argparse.ArgumentParser) -> None:
    """The modules are imported before the handler runs."""
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file of yours that defines envs, wrappers or networks; may be repeated",
    )


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that Rollscope did not write; never an input"
    )


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    """For every command that runs episodes."""
    parser.add_argument("--workers", type=int, metavar="N", help="processes to use (default: one per core)")
    add_cluster_option(parser)
    add_import_option(parser)


def add_cluster_option(parser: argparse.ArgumentParser) -> None:
    """Every job that the handler starts runs its episodes there."""
    parser.add_argument("--cluster", metavar="ADDRESS", help="run episodes on this Dask scheduler's workers")


def add_episode_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--episodes", type=int, default=20, metavar="N", help="per policy (default: 20)")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="S", help="episode i starts from seed S+i (default: 0)"
    )
    add_worker_options(parser)


def add_rollout_options(parser: argparse.ArgumentParser) -> None:
    """How policies are rolled out. `rollout_options` reads them back."""
    parser.add_argument("--env", metavar="ID", help="default: the env that each checkpoint was trained on")
    parser.add_argument(
        "--env-kwargs", type=json_object, metavar="JSON", help="""the env's arguments, as in '{"g": 3.7}'"""
    )
    add_episode_options(parser)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--greedy", dest="mode", action="store_const", const="greedy", help="the default")
    modes.add_argument("--sample", dest="mode", action="store_const", const="sample", help="Atari's default")
    parser.add_argument("--epsilon", type=float, default=0.0, metavar="E", help="share of random actions")
    parser.add_argument("--max-steps", type=int, metavar="N", help="cap episodes here, and mark them")
    parser.add_argument("--statistics", metavar="FILE", help="other normalisation statistics, or 'none'")
    parser.add_argument("--network", metavar="MODULE:CLASS", help="the network of a bare state dict")
    _add_reading_options(parser)


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "bare weights", "Their files and a trial settle these. Where they cannot, the choices are listed."
    )
    group.add_argument(
        "--reading", metavar="NAME", help="such as relu,tanh,bounds; remembered for the run, until 'auto'"
    )
    group.add_argument("--activation", metavar="NAME", help="between the layers: relu, tanh, elu, ...")
    group.add_argument("--squash", metavar="NAME", help="of continuous outputs: tanh or linear")
    group.add_argument(
        "--action-scale", type=_scale, metavar="SCALE", help="bounds, unscaled, twice, saved, or a factor"
    )
    group.add_argument("--outputs", metavar="KIND", help="of discrete actions, to sample: logits or values")
    group.add_argument("--norm-order", metavar="ORDER", help="a norm layer is before or after the activation")
    group.add_argument("--pixels", metavar="RANGE", help="unit divides them by 255; bytes does not")
    group.add_argument("--obs-clip", type=float, metavar="X", help="of the saved scaler; 0 for no clipping")
    group.add_argument("--obs-epsilon", type=float, metavar="X", help="of the saved scaler")


def _scale(text: str) -> str | float:
    from rollscope.policies.reading import word_or_number

    return word_or_number(text)


def rollout_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `start_rollout`."""
    from rollscope.formats.plan import READING_PARTS

    names = ("env", "env_kwargs", "episodes", "seed", "mode", "epsilon", "max_steps", "workers")
    weights = ("statistics", "network", "reading", *READING_PARTS)
    return {name: getattr(arguments, name) for name in (*names, *weights)}


def json_object(text: str) -> dict[str, Any]:
    if (parsed := specs.json_object(text)) is not None:
        return parsed
    raise argparse.ArgumentTypeError(f"""{text} is not a JSON object. Write it as '{{"name": value}}'.""")
