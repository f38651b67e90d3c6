"""Flags that several commands share."""

import argparse
from collections.abc import Callable, Collection
from typing import Any, TypeAlias, TypeVar

from rollscope import specs
from rollscope.options import REQUIRED, Option, Options, declared, read_number
from rollscope.rollout_options import ComputeOptions, Overrides, ReadingOptions, RolloutOptions

# argparse has no public name for what `add_subparsers` gives, nor for a parser or one of its groups.
Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"  # noqa: SLF001
Flags: TypeAlias = argparse._ActionsContainer  # noqa: SLF001
Kind = TypeVar("Kind", bound=Options)
Handler = Callable[[argparse.Namespace], int]
"""Returns the exit code: 0, or 1 if any item failed. A `RollscopeError` that escapes gives 2."""


def add_command(
    commands: Commands, name: str, summary: str, handler: Handler, *, writes: bool = False
) -> argparse.ArgumentParser:
    """A command that takes `--json`, and `--overwrite` if it writes files."""
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--json", action="store_true", help="print one JSON document and nothing else")
    if writes:
        about = "replace a file that Rollscope did not write; never an input"
        parser.add_argument("--overwrite", action="store_true", help=about)
    parser.set_defaults(handler=handler)
    return parser


def add_options(parser: Flags, kind: type[Options], only: Collection[str] | None = None) -> None:
    """A flag for each option of the class. `read_options` reads them back."""
    for one in (one for one in declared(kind) if only is None or one.name in only):
        # One that is not given stays absent, so that its default is stated once, in its class.
        shared: dict[str, Any] = {"dest": one.name, "default": argparse.SUPPRESS, "help": _help(one)}
        if one.flag != "choices":
            parser.add_argument(one.flag, **shared, **_flag_of(one))
            continue
        choices = parser.add_mutually_exclusive_group()
        for choice in one.choices:
            choices.add_argument(f"--{choice}", action="store_const", const=choice, **shared)


def given_options(arguments: argparse.Namespace, kind: type[Options]) -> dict[str, Any]:
    return {one.name: getattr(arguments, one.name) for one in declared(kind) if one.name in arguments}


def read_options(arguments: argparse.Namespace, kind: type[Kind]) -> Kind:
    return kind(**given_options(arguments, kind))


def add_import_option(parser: argparse.ArgumentParser) -> None:
    """The modules are imported before the handler runs."""
    add_options(parser, ComputeOptions, only=["imports"])


def add_rollout_options(parser: argparse.ArgumentParser, kind: type[RolloutOptions] = RolloutOptions) -> None:
    """How policies are rolled out. `read_rollout_options` reads them back."""
    add_options(parser, kind)
    add_options(parser, Overrides, only=[one.name for one in declared(Overrides) if one.basic])
    add_options(parser, ComputeOptions)
    about = "Their files and a trial settle these. Where they cannot, the choices are listed."
    add_options(parser.add_argument_group("bare weights", about), ReadingOptions)


def read_rollout_options(
    arguments: argparse.Namespace, kind: type[RolloutOptions] = RolloutOptions
) -> dict[str, Options]:
    """The arguments of `start_rollout`."""
    return {
        "options": read_options(arguments, kind),
        "overrides": read_options(arguments, Overrides),
        "compute": read_options(arguments, ComputeOptions),
    }


def _flag_of(one: Option) -> dict[str, Any]:
    flag: dict[str, Any] = {"required": one.default is REQUIRED}
    if one.kind is bool:
        return flag | {"action": "store_true" if one.switch else argparse.BooleanOptionalAction}
    if one.kind is dict:
        return flag | {"type": json_object, "metavar": "JSON"}
    if one.kind is tuple:
        # A list of names would swallow the positional arguments after it, so such a flag is repeated.
        flag |= {"nargs": "+", "action": "extend"} if one.opens or one.takes_numbers else {"action": "append"}
    if one.takes_numbers:
        return flag | {"type": read_number, "metavar": one.metavar or ("N" if one.kind is int else "X")}
    if one.choices:
        by_lower_case = {choice.lower(): choice for choice in one.choices}
        return flag | {"choices": one.choices, "type": lambda text: by_lower_case.get(text.lower(), text)}
    return flag | {"metavar": one.metavar or ("PATH" if one.opens else "ID" if one.name == "env" else "NAME")}


def _help(one: Option) -> str:
    has_default = one.default_text and one.default is not False
    return (f"{one.summary} (default: {one.default_text})" if has_default else one.summary).replace("%", "%%")


def json_object(text: str) -> dict[str, Any]:
    if (parsed := specs.json_object(text)) is not None:
        return parsed
    raise argparse.ArgumentTypeError(f"""{text} is not a JSON object. Write it as '{{"name": value}}'.""")
