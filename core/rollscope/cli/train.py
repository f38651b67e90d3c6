"""`rollscope train METHOD`. Each method's flags are made from its config."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from rollscope.cli.options import Commands, add_import_option, add_options, given_options
from rollscope.cli.output import emit
from rollscope.errors import RollscopeError, UsageError
from rollscope.files import existing_path
from rollscope.imitation.options import TrialOptions
from rollscope.options import declared
from rollscope.progress import terminal_bar
from rollscope.training.options import FAMILY_TITLES, METHODS, LaunchOptions, find_method, grid_values


def add_train(commands: Commands) -> None:
    summary = "train agents, levels, clones or teams into run folders that Rollscope opens"
    parser = commands.add_parser(
        "train",
        help=summary,
        description=summary,
        epilog=_list_of_methods(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "method", nargs=argparse.PARSER, action=_ParseMethod, metavar="METHOD", help="and then its own flags"
    )
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> int:
    from rollscope.training.api import start_training
    from rollscope.training.results import values_text

    is_imitation = find_method(arguments.method).family == "imitation"
    # A bad flag of the trial is refused now, and not after the training.
    if is_imitation and (demonstrator := _trial_options(arguments).demonstrator):
        existing_path(demonstrator)
    job = start_training(arguments.method, **training_options(arguments))
    with terminal_bar("steps") as progress:
        job.ended(progress)
    training = job.results()
    rows, lines = [], []
    for one in training:
        error = None if one.state == "finished" else one.error or f"It was {one.state}."
        row = {"path": one.path, "seed": one.seed, "values": one.values, "state": one.state, "error": error}
        name = ", ".join(filter(None, (f"Seed {one.seed}", values_text(one.values))))
        lines.append(f"{name} failed: {error}" if error else f"Trained {one.path}")
        if is_imitation:
            lines += _add_trial(row, arguments)
        rows.append(row)
    emit(arguments, {"path": training.path, "runs": rows}, "\n".join([*lines, training.headline()]))
    return int(any(row["error"] for row in rows))


def training_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `start_training`."""
    settings = given_options(arguments, find_method(arguments.method).config)
    launch = given_options(arguments, LaunchOptions)
    return {**settings, **launch, "seeds": arguments.seeds or [0], "grid": dict(arguments.grid)}


class _ParseMethod(argparse.Action):
    """In place of subparsers: a name may be in any case, and what `ddpg` means depends on `--env`."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        name, *flags = list(values or ())
        ahead = argparse.ArgumentParser(prog=parser.prog, add_help=False, allow_abbrev=False)
        ahead.add_argument("--env")
        try:
            method = find_method(name, ahead.parse_known_args(flags)[0].env).name
        except UsageError as error:
            parser.error(str(error))
        vars(namespace).update(vars(method_parser(method, parser.prog).parse_args(flags)), method=method)


def method_parser(name: str, prog: str) -> argparse.ArgumentParser:
    method = find_method(name)
    parser = argparse.ArgumentParser(f"{prog} {method.name}", description=method.summary, allow_abbrev=False)
    add_options(parser, method.config, only=[one.name for one in declared(method.config) if one.basic])
    add = parser.add_argument
    seeds = "a run for each (default: 0)"
    add("--seed", dest="seeds", type=int, nargs="+", action="extend", metavar="S", help=seeds)
    grid = "values to try for a setting, or for an entry as in hyperparameters.tau; may be repeated"
    add("--grid", type=_axis, action="append", default=[], metavar="NAME=A,B", help=grid)
    add_options(parser, LaunchOptions)
    add("--json", action="store_true", help="print one JSON document and nothing else")
    add_import_option(parser)
    more = [one.name for one in declared(method.config) if not one.basic]
    add_options(parser.add_argument_group("more settings"), method.config, only=more)
    if method.family == "imitation":
        _add_trial_options(parser)
    return parser


def _axis(text: str) -> tuple[str, list[Any]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(
            f"{json.dumps(text)} has no '='. Write it as learning-rate=1e-3,3e-4."
        )
    return name, grid_values(values)


def _list_of_methods() -> str:
    width, lines = max(len(method.name) for method in METHODS), []
    for family, title in FAMILY_TITLES.items():
        lines.append(f"{title.lower()}:")
        lines += [f"  {one.name:<{width}}  {one.summary}" for one in METHODS if one.family == family]
    lines += ["", "`rollscope train METHOD --help` lists a method's flags."]
    return "\n".join(lines).replace("%", "%%")


def _add_trial_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("afterwards, a trial beside the demonstrator")
    group.add_argument("--episodes", type=int, default=20, metavar="N", help="0 skips it (default: 20)")
    add_options(group, TrialOptions, only=["temperature", "epsilon", "demonstrator"])


def _add_trial(row: dict[str, Any], arguments: argparse.Namespace) -> list[str]:
    """Play a run, put the outcome in its row of the JSON, and give the lines to print."""
    from rollscope.imitation.api import load_imitator

    row["trial"] = None
    if row["error"] or not arguments.episodes:
        return []
    try:
        with terminal_bar("episodes") as progress:
            played = load_imitator(row["path"]).evaluate(options=_trial_options(arguments), progress=progress)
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


def _trial_options(arguments: argparse.Namespace) -> TrialOptions:
    given = given_options(arguments, TrialOptions)
    given["episodes"] = arguments.episodes or 1
    return TrialOptions(**given)
