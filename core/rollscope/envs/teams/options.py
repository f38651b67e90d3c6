"""A task's options: a frozen dataclass with a documented field for each, checked before anything runs."""

import difflib
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

from rollscope.errors import UsageError

MOST_AGENTS = 32
Options = TypeVar("Options")


def within(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"within": (low, high)})


@dataclass(frozen=True, kw_only=True)
class ParticleOptions:
    use_dense_rewards: bool = False
    """Add a small penalty for distance to the sparse reward."""
    use_discrete_action: bool = False
    """Choose among stay, +x, -x, +y and -y, in place of a force in [-1, 1]²."""
    use_max_speed: bool = False
    """Always push at full strength. Discrete actions lose "stay"."""
    episode_length: int = within(100, 2, 100_000)
    """Steps in an episode."""


def option_names(kind: type[Any]) -> list[str]:
    return [option.name for option in fields(kind)]


def read_options(
    task: str, kind: type[Options], given: Mapping[str, Any], others: Mapping[str, type[Any]]
) -> Options:
    """`given` as the dataclass `kind`. `others` has every task's options, to say where one belongs.

    Raises:
        UsageError: for an option that the task does not take, or a value that the option cannot have.
    """
    known = {option.name: option for option in fields(typing.cast(Any, kind))}
    types = typing.get_type_hints(kind)
    values = {}
    for name, value in given.items():
        if name not in known:
            raise UsageError(_not_taken(task, str(name)[:80], list(known), others))
        values[name] = _checked(f"{name} of {task}", value, types[name], known[name].metadata.get("within"))
    return kind(**values)


def _not_taken(task: str, name: str, known: list[str], others: Mapping[str, type[Any]]) -> str:
    takers = [other for other, kind in others.items() if name in option_names(kind)]
    hint = f"It belongs to {', '.join(takers)}. " if takers else did_you_mean(name, known)
    return (
        f"The task {task} does not take the option {name}. {hint}"
        f"Leave it out, or choose among {', '.join(known)}."
    )


def did_you_mean(name: str, known: list[str]) -> str:
    return "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(name[:200], known, n=1))


def _checked(what: str, value: Any, kind: Any, limits: tuple[float, float] | None) -> Any:
    low, high = limits or (-math.inf, math.inf)
    if kind is bool:
        fits, rule = isinstance(value, bool), "true or false"
    elif typing.get_origin(kind) is Literal:
        choices = typing.get_args(kind)
        fits, rule, kind = isinstance(value, str) and value in choices, f"one of {', '.join(choices)}", str
    else:
        is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        fits = is_number and low <= value <= high
        rule = f"a {'whole ' if kind is int else ''}number from {low:g} to {high:g}"
    if not fits:
        raise UsageError(f"The option {what} cannot be {value!r:.80}. Give {rule}.")
    return kind(value)
