"""The one way to declare options: a frozen dataclass of `option`s.

Keyword arguments (`with_options`), flags (`cli/options.py`), form controls (`ui/options.py`) and checks all
follow from it. Importing this is cheap, because every command's parser does.
"""

import inspect
import json
import math
import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache, wraps
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from rollscope.errors import UsageError

REQUIRED: Any = MISSING
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_MOST = 10**12
_WORDS = {
    NoneType: "None",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    os.PathLike: "a path",
    Mapping: "a mapping of JSON values",
}
_COLLECTIONS = (tuple, list, Sequence, Iterable)


@dataclass(frozen=True, kw_only=True)
class Option:
    """One field of an `Options` class."""

    name: str = ""
    annotation: Any = None
    """`bool`, `int`, `float`, `str` (which takes a path too), a `Literal` of text, a `tuple` of one of these,
    `Mapping[str, Any]`, or a union of them."""
    default: Any
    summary: str
    """A phrase in lower case, for the flag's help, the control's tooltip and the docstring."""
    low: float = 0
    high: float = _MOST
    """A mapping may hold numbers that are not finite only if this is infinite."""
    exclusive: tuple[float, ...] = ()
    """Those of `low` and `high` that it may not equal."""
    usual: str | None = None
    """What a default of None comes to, in words."""
    flag: str = ""
    """By default, its name. `choices` gives each choice a flag of its own."""
    switch: bool = False
    """It is off by default, and its flag has no `--no-` form."""
    metavar: str | None = None
    label: str | None = None
    step: float | None = None
    """With one, its control is a box with arrows."""
    basic: bool = False
    """A form shows it at once; the others are folded away."""
    opens: str | None = None
    """It is the path of this kind of thing, which a form picks from the Library."""
    when: Callable[[Mapping[str, Any]], bool] | None = None
    """Given the values so far, whether a form should offer it at all."""

    @property
    def kind(self) -> Any:
        """`bool`, `int`, `float`, `str`, `tuple` or `dict`. Of a union, the first."""
        kind = _origin(_members(self.annotation)[0])
        return {Literal: str, Mapping: dict}.get(kind, kind)

    @property
    def choices(self) -> tuple[str, ...]:
        return next((get_args(one) for one in _members(self.annotation) if get_origin(one) is Literal), ())

    @property
    def takes_numbers(self) -> bool:
        inside = [part for one in _members(self.annotation) for part in (one, *get_args(one))]
        return int in inside or float in inside

    @property
    def optional(self) -> bool:
        return self.default is None or NoneType in _members(self.annotation)

    @property
    def title(self) -> str:
        return self.label or self.name.replace("_", " ").capitalize()

    @property
    def default_text(self) -> str:
        """Empty where there is none worth stating."""
        if self.default is None or self.default is REQUIRED or self.kind in (dict, tuple):
            return self.usual or ""
        if self.kind is bool:
            return "on" if self.default else "off"
        return f"{self.default:,}" if self.kind is int else str(self.default)

    def applies(self, values: Mapping[str, Any]) -> bool:
        return self.when is None or self.when(values)

    def checked(self, given: Any) -> Any:
        """The value in plain Python, so that NumPy's numbers, paths and 1e6 can be given too."""
        if given is None and (self.optional or self.kind is dict):
            return self.default if self.kind is dict else None
        value = _plain(given)
        if self.kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if self.kind is tuple and isinstance(value, str):
            value = [value]
        try:
            _validate(value, self.annotation)
            if not all(map(self._is_in_range, value if isinstance(value, list) else [value])):
                raise ValueError
            if self.kind is dict:
                return json.loads(json.dumps(dict(value), allow_nan=self.high == math.inf))
        except (TypeError, ValueError):
            raise UsageError(f"{self.name} is {given!r:.80}. Give {self._wanted()}.") from None
        return self.kind(value) if self.kind in (tuple, float) else value

    def _is_in_range(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return True
        return self.low <= value <= self.high and value not in self.exclusive

    def _wanted(self) -> str:
        words = " or ".join(_words(one) for one in _members(self.annotation) if one is not NoneType)
        if not self.takes_numbers:
            return words
        span = f"from {self.low:,} " + ("up" if self.high == _MOST else f"to {self.high:,}")
        return "".join([f"{words} {span}", *(f", not {end:,}" for end in self.exclusive)])


def option(default: Any, summary: str, **about: Any) -> Any:
    """A field of an `Options` class. `default` may be `REQUIRED`; `about` is the rest of `Option`."""
    metadata = {"option": Option(default=default, summary=summary, **about)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Raises `UsageError` for a value of the wrong type or out of its range."""

    def __post_init__(self) -> None:
        for one in declared(type(self)):
            if (value := getattr(self, one.name)) is not one.default:
                object.__setattr__(self, one.name, one.checked(value))

    def changed(self) -> dict[str, Any]:
        """The values that are not the default: what a snippet or a command has to say."""
        values = ((one, getattr(self, one.name)) for one in declared(type(self)))
        return {one.name: value for one, value in values if value != one.default}


def declared(kind: type[Options]) -> Sequence[Option]:
    """In the order of forms and of the help."""
    return _declared(kind)  # type: ignore[arg-type]


@cache
def _declared(kind: Any) -> Sequence[Option]:
    found = []
    for one in fields(kind):
        about = one.metadata["option"]
        flag = about.flag or f"--{one.name.replace('_', '-')}"
        found.append(replace(about, name=one.name, annotation=one.type, flag=flag))
    return sorted(found, key=lambda one: (not one.basic, one.kind is dict))


def checked_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function refuses an argument that is not of its annotated type, if that is a plain one."""
    parameters = inspect.signature(function).parameters.values()
    by_name = {one.name: one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
    leading = [one for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]

    @wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        named = [(by_name[name], value) for name, value in kwargs.items() if name in by_name]
        for one, value in (*zip(leading, args, strict=False), *named):
            # Looking into an iterator would use it up.
            if value is not one.default and not isinstance(value, Iterator):
                try:
                    _validate(_plain(value), one.annotation)
                except ValueError:
                    raise UsageError(f"{one.name} is {value!r:.80}. Give {_words(one.annotation)}.") from None
        return function(*args, **kwargs)

    return checked


def with_options(function: Callable[..., Result]) -> Callable[..., Result]:
    """For a public function. Each keyword parameter that is an `Options` is shown, documented and taken as
    that class's fields: `roll_out(seed=3)` arrives as `options=RolloutOptions(seed=3)`.

    Our own code may pass the object itself. Other arguments are checked as by `checked_arguments`.
    """
    signature, checked = inspect.signature(function), checked_arguments(function)
    groups = {
        name: one.annotation
        for name, one in signature.parameters.items()
        if inspect.isclass(one.annotation) and issubclass(one.annotation, Options)
    }
    own = [one for name, one in signature.parameters.items() if name not in groups]
    taken = {
        group: [one for one in declared(kind) if one.name not in signature.parameters]
        for group, kind in groups.items()
    }

    @wraps(function)
    def gathering(*args: Any, **kwargs: Any) -> Result:
        for group, kind in groups.items():
            given = {one.name: kwargs.pop(one.name) for one in taken[group] if one.name in kwargs}
            kwargs[group] = replace(kwargs[group], **given) if group in kwargs else kind(**given)
        return checked(*args, **kwargs)

    flat = [one for options in taken.values() for one in options]
    parameters = sorted([*own, *map(_parameter, flat)], key=lambda one: one.kind)
    vars(gathering)["__signature__"] = signature.replace(parameters=parameters)
    gathering.__doc__ = _documented(inspect.getdoc(function) or "", flat)
    return gathering


def check_whole_number(name: str, value: object, low: int, high: int) -> None:
    Option(name=name, annotation=int, default=REQUIRED, summary="", low=low, high=high).checked(value)


def read_number(text: str) -> int | float | str | None:
    """What is no number is given back, for its option to refuse by name.

    >>> [read_number(text) for text in ("1e6", "100_000", "3e-4", "none", "many")]
    [1000000, 100000, 0.0003, None, 'many']
    """
    try:
        number = float(text)
    except ValueError:
        return None if text.strip().lower() == "none" else text
    return int(number) if number.is_integer() else number


def _parameter(one: Option) -> inspect.Parameter:
    keyword = inspect.Parameter(one.name, inspect.Parameter.KEYWORD_ONLY, annotation=one.annotation)
    if one.default is REQUIRED:
        return keyword
    return keyword.replace(default=None if one.kind is dict else one.default)


def _documented(docstring: str, options: Sequence[Option]) -> str:
    lines = [
        f"{one.name}: {one.summary}." + (f" By default, {one.usual}." if one.usual else "") for one in options
    ]
    entries = [textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines]
    before, raises, after = docstring.partition("\n\nRaises:")
    return "\n".join([before if "\nArgs:" in before else f"{before}\n\nArgs:", *entries]) + raises + after


def _origin(annotation: Any) -> Any:
    return get_origin(annotation) or annotation


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _words(annotation: Any) -> str:
    kind, parts = _origin(annotation), get_args(annotation)
    if kind in (Literal, Union, UnionType):
        return " or ".join(map(repr if kind is Literal else _words, parts))
    if kind is tuple and ... not in parts:
        return f"({', '.join(map(_words, parts))})"
    return f"a list in which each is {_words(parts[0])}" if kind in _COLLECTIONS else _WORDS[kind]


def _validate(value: Any, annotation: Any) -> None:
    """Raises `ValueError`. The plainest cases are settled here, so that a worker need not import pydantic."""
    if not (type(value) in (bool, int, str, NoneType) and type(value) in _members(annotation)):
        _validator(annotation)(value)


@cache
def _validator(annotation: Any) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(_strict(annotation)).validate_python


def _strict(annotation: Any) -> Any:
    """What pydantic validates against. Any type but a plain one, or a collection of those, is let through."""
    from pydantic import AfterValidator, InstanceOf, StrictBool, StrictFloat, StrictInt, StrictStr

    kind, parts = _origin(annotation), get_args(annotation)
    simple: dict[Any, Any] = {
        NoneType: None,
        bool: StrictBool,
        int: StrictInt,
        str: StrictStr,
        os.PathLike: StrictStr,
        float: Annotated[StrictFloat, AfterValidator(_not_nan)],
        Mapping: InstanceOf[Mapping[Any, Any]],
    }
    if kind is Literal or kind in simple:
        return simple.get(kind, annotation)
    if kind not in (Union, UnionType, *_COLLECTIONS):
        return Any
    inner: Any = tuple(_strict(part) for part in parts if part is not ...)
    if not inner or Any in inner:
        return Any
    if kind in (Union, UnionType):
        return Union[inner]  # noqa: UP007
    if kind is tuple and ... not in parts:
        return tuple[inner]
    several = GenericAlias(list, inner)
    # One module, env or seed may be given without a list around it.
    return several if kind in (tuple, list) else Union[several, inner[0]]  # noqa: UP007


def _plain(value: Any) -> Any:
    """NumPy's values and paths as the Python values that they stand for."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _not_nan(value: float) -> float:
    if math.isnan(value):
        raise ValueError
    return value
