"""A method's config is a dataclass of `setting`s. Its flags, form, checks and command all come from them."""

import json
import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, cast, get_args, get_origin, get_type_hints

from rollscope.errors import UsageError

REQUIRED: Any = MISSING
_MOST = 10**12


def setting(
    default: Any,
    summary: str,
    *,
    low: float = 0,
    high: float = _MOST,
    label: str | None = None,
    usual: str | None = None,
    basic: bool = False,
    opens: str | None = None,
    when: Callable[[Mapping[str, Any]], bool] | None = None,
) -> Any:
    """A field of a config. Its annotation may be `bool`, `int`, `float`, `str`, a `Literal` of text,
    `tuple[str, ...]` or `Mapping[str, Any]`, with or without `| None`.

    Args:
        default: or `REQUIRED`. A mapping's is `{}`.
        summary: the flag's help and the form's tooltip, as a phrase in lower case.
        low, high: the range of a number, ends included.
        label: the form's name for it, where the field's own would not do.
        usual: what a default of None comes to, in words.
        basic: the form shows it at once; the others are folded away.
        opens: it is the path of this kind of thing, which the form picks from the Library.
        when: given the values so far, whether the form should offer it at all.
    """
    about = {"summary": summary, "low": low, "high": high, "label": label, "usual": usual}
    about |= {"basic": basic, "opens": opens, "when": when}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=about)
    return field(default=default, metadata=about)


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What is known about one field. See `setting`."""

    name: str
    kind: type
    """`bool`, `int`, `float`, `str`, `tuple` or `dict`."""
    choices: tuple[str, ...]
    optional: bool
    default: Any
    summary: str
    low: float
    high: float
    label: str | None
    usual: str | None
    basic: bool
    opens: str | None
    when: Callable[[Mapping[str, Any]], bool] | None

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def title(self) -> str:
        return self.label or self.name.replace("_", " ").capitalize()

    @property
    def default_text(self) -> str:
        if self.default is None:
            return self.usual or "none"
        if self.kind is bool:
            return "on" if self.default else "off"
        return f"{self.default:,}" if self.kind is int else str(self.default)

    def applies(self, values: Mapping[str, Any]) -> bool:
        return self.when is None or self.when(values)

    def checked(self, value: Any) -> Any:
        """The value as plain JSON, so that NumPy's numbers and paths can be given too."""
        if value is None and self.optional:
            return None
        try:
            return self._plain(value)
        except (TypeError, ValueError, OverflowError):
            raise UsageError(f"{self.name} is {value!r}. Give {self._wanted()}.") from None

    def _plain(self, value: Any) -> Any:
        if self.kind is dict and isinstance(value, Mapping):
            return json.loads(json.dumps(dict(value), allow_nan=False))
        if self.kind is tuple:
            return tuple(map(os.fspath, value if isinstance(value, list | tuple) else [value]))
        if self.kind is str and (not self.choices or value in self.choices):
            return os.fspath(value)
        if self.kind is bool and value in (False, True):
            return bool(value)
        if self.kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        kinds: dict[type, type] = {int: Integral, float: Real}
        is_number = isinstance(value, kinds.get(self.kind, ())) and not isinstance(value, bool)
        if is_number and math.isfinite(value) and self.low <= value <= self.high:
            return self.kind(value)
        raise ValueError

    def _wanted(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        if self.kind in (int, float):
            span = (
                f"of at least {self.low:,}" if self.high == _MOST else f"from {self.low:,} to {self.high:,}"
            )
            return f"a {'whole ' * (self.kind is int)}number {span}"
        words = {bool: "True or False", str: "text", tuple: "a list of paths"}
        return words.get(self.kind, "names with finite numbers, text or lists as their values")


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The base of every config. Each has an `env` and `steps`; the seed and the folder are the run's."""

    device: str = setting("cpu", "where the networks learn: cpu, cuda or cuda:N")

    def __post_init__(self) -> None:
        for one in settings_of(type(self)):
            object.__setattr__(self, one.name, one.checked(getattr(self, one.name)))


def settings_of(config: type[TrainingConfig]) -> Sequence[Setting]:
    """In the order of the form and the help."""
    return _settings_of(cast(Hashable, config))


@cache
def _settings_of(config: Any) -> Sequence[Setting]:
    hints, found = get_type_hints(config), []
    for one in fields(config):
        hint = hints[one.name]
        members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        (hint,) = (member for member in members if member is not NoneType)
        origin = get_origin(hint) or hint
        found.append(
            Setting(
                name=one.name,
                kind={Literal: str, Mapping: dict}.get(origin, origin),
                choices=get_args(hint) if origin is Literal else (),
                optional=NoneType in members or one.default is None,
                default=one.default if one.default_factory is MISSING else one.default_factory(),
                **one.metadata,
            )
        )
    return sorted(found, key=lambda one: (not one.basic, one.name == "device", one.kind is dict))


def read_number(text: str) -> int | float | str | None:
    """What is no number is given back, for its setting to refuse by name.

    >>> [read_number(text) for text in ("1e6", "100_000", "3e-4", "none", "many")]
    [1000000, 100000, 0.0003, None, 'many']
    """
    try:
        number = float(text)
    except ValueError:
        return None if text.strip().lower() == "none" else text
    return int(number) if number.is_integer() else number
