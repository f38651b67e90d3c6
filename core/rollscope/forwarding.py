"""Shows a function's `**options` by name, in `help` and in a notebook's completions."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

from rollscope.options import checked_arguments

Function = TypeVar("Function", bound=Callable[..., Any])
_ARGS = re.compile(r"\n\nArgs:((?:\n    .*)+)")
_ENTRY = re.compile(r"\n    (\w+):.*(?:\n        .*)*")


def options_of(target: Callable[..., Any]) -> Callable[[Function], Function]:
    """The decorated function hands its `**options` to `target`, whose keywords and `Args` become its own.

    The types of all its arguments are checked.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        parameters += [
            one
            for one in inspect.signature(target).parameters.values()
            if one.kind is one.VAR_KEYWORD
            or (one.kind is one.KEYWORD_ONLY and one.name not in signature.parameters)
        ]
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        function.__doc__ = _joined(function, target, [one.name for one in parameters])
        return cast(Function, checked_arguments(function))

    return decorate


def _joined(function: Callable[..., Any], target: Callable[..., Any], names: Collection[str]) -> str:
    theirs, own = inspect.getdoc(target) or "", inspect.getdoc(function) or ""
    entries = {
        entry[1]: entry[0] for args in _ARGS.findall(f"{theirs}\n{own}") for entry in _ENTRY.finditer(args)
    }
    args = "".join(entries[name] for name in names if name in entries)
    return _ARGS.sub("", own) + f"\n\nArgs:{args}" * bool(args)
