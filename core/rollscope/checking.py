"""Refuses an argument or an option that is not of its annotated type. Ranges are left to their owners.

Numbers, flags, text, paths, choices and collections of these are checked. Any other type is let through.
"""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache, wraps
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from rollscope.errors import UsageError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def checked_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function raises `UsageError` for an argument of the wrong type."""
    parameters = inspect.signature(function).parameters.values()
    by_name = {one.name: one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
    leading = [one for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]

    @wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        named = [(by_name[name], value) for name, value in kwargs.items() if name in by_name]
        for one, value in (*zip(leading, args, strict=False), *named):
            if value is not one.default:
                _check(one.name, value, one.annotation)
        return function(*args, **kwargs)

    return checked


def check_fields(options: Any) -> None:
    """The same for a frozen dataclass, from its `__post_init__`. NumPy's numbers become Python's."""
    for one in fields(options):
        if (value := getattr(options, one.name)) is not one.default:
            _check(one.name, value, one.type)
            if isinstance(value, np.generic | np.ndarray):
                object.__setattr__(options, one.name, value.tolist())


class _Rule(NamedTuple):
    strict: Any
    """The type that pydantic validates against."""
    words: str


def _check(name: str, value: Any, annotation: Any) -> None:
    # Looking into an iterator would use it up.
    if (rule := _rule(annotation)) is None or isinstance(value, Iterator):
        return
    try:
        _validator(rule.strict)(_plain(value))
    except ValueError:
        raise UsageError(f"{name} is {value!r:.80}. Give {rule.words}.") from None


@cache
def _validator(strict: Any) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(strict).validate_python


@cache
def _rule(annotation: Any) -> _Rule | None:
    from pydantic import AfterValidator, InstanceOf, StrictBool, StrictFloat, StrictInt, StrictStr

    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    simple = {
        NoneType: _Rule(None, "None"),
        bool: _Rule(StrictBool, "True or False"),
        int: _Rule(StrictInt, "a whole number"),
        float: _Rule(Annotated[StrictFloat, AfterValidator(_not_nan)], "a number"),
        str: _Rule(StrictStr, "text"),
        os.PathLike: _Rule(StrictStr, "a path"),
        Mapping: _Rule(InstanceOf[Mapping[Any, Any]], "a mapping"),
        Literal: _Rule(annotation, " or ".join(map(repr, parts))),
    }
    if kind in simple:
        return simple[kind]
    if kind not in (Union, UnionType, tuple, list, Sequence, Iterable):
        return None
    rules = [rule for part in parts if part is not ... and (rule := _rule(part))]
    if not rules or len(rules) < len(parts) - (... in parts):
        return None
    types: Any = tuple(rule.strict for rule in rules)
    if kind in (Union, UnionType):
        return _Rule(Union[types], " or ".join(rule.words for rule in rules))  # noqa: UP007
    if kind is tuple and ... not in parts:
        return _Rule(tuple[types], f"({', '.join(rule.words for rule in rules)})")
    several = _Rule(GenericAlias(list, types), f"a list in which each is {rules[0].words}")
    # One module, env or seed may be given without a list around it.
    return several if kind in (tuple, list) else _Rule(Union[several.strict, types[0]], several.words)  # noqa: UP007


def _plain(value: Any) -> Any:
    """NumPy's values and paths as the Python values that they stand for."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _not_nan(value: float) -> float:
    if math.isnan(value):
        raise ValueError
    return value
