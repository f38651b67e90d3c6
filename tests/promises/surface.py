"""Lists everything that a program may rely on. To record an addition: python -m tests.promises.surface

A result's members are promised once the manual names them, or once they are recorded.
"""

import argparse
import dataclasses
import inspect
import re
import sys
import typing
from functools import cached_property
from pathlib import Path

import rollscope
from rollscope.cli.main import make_parser
from rollscope.cli.train import method_parser
from rollscope.training.options import METHODS

RECORD = Path(__file__).with_name("surface.txt")
_SPECIAL = {"__add__", "__call__", "__fspath__", "__getitem__", "__iter__", "__len__"}


def promised():
    root = Path(__file__).parents[2]
    manual = " ".join(path.read_text(encoding="utf-8") for path in (root / "docs").glob("*.md"))
    named = set(re.findall(r"\.(\w+)", " ".join(re.findall(r"```python.*?```", manual, re.DOTALL))))
    recorded = set(RECORD.read_text(encoding="utf-8").splitlines())
    owners = {line.partition("(")[0] for line in recorded}

    def is_promised(line):
        name = line.partition("(")[0]
        is_exported = name.startswith("rollscope") and name.count(".") < 2
        return (
            is_exported
            or name in owners
            or (name.partition(".")[2] in named and name.partition(".")[0] in classes)
        )

    classes = {name.partition(".")[0] for name in owners}
    return [line for line in surface() if is_promised(line)]


def surface():
    methods = [(f"rollscope train {method.name}", method_parser(method.name, "")) for method in METHODS]
    commands = [line for pair in [("rollscope", make_parser()), *methods] for line in _commands(*pair)]
    return sorted({*_python(), *commands})


def _python():
    pending, seen = [getattr(rollscope, name) for name in rollscope.__all__], set()
    for thing in pending:
        if thing in seen:
            continue
        seen.add(thing)
        exported = thing.__name__ in rollscope.__all__
        name = f"rollscope.{thing.__name__}" if exported else thing.__name__
        if exported:
            yield from _arguments(name, thing)
        if not inspect.isclass(thing):
            pending += _classes_in(thing.__annotations__.get("return"), thing)
            continue
        for member, (value, result, owner) in _members(thing).items():
            yield from _arguments(f"{name}.{member}", value) if callable(value) else [f"{name}.{member}"]
            pending += _classes_in(result, owner)


def _members(kind):
    """By name: the value, the annotation of what it gives, and the class that defines it."""
    found = {}
    for owner in reversed([each for each in kind.__mro__ if each.__module__.startswith("rollscope")]):
        found |= {name: (None, hint, owner) for name, hint in inspect.get_annotations(owner).items()}
        for name, value in vars(owner).items():
            reader = value.fget if isinstance(value, property) else getattr(value, "func", None)
            if isinstance(value, property | cached_property):
                found[name] = None, reader.__annotations__.get("return"), owner
            elif inspect.isroutine(value := getattr(kind, name, None)) and hasattr(value, "__annotations__"):
                found[name] = value, value.__annotations__.get("return"), owner
    return {name: entry for name, entry in found.items() if name[0] != "_" or name in _SPECIAL}


def _arguments(name, function):
    yield name
    if inspect.isclass(function) and not (dataclasses.is_dataclass(function) or "__init__" in vars(function)):
        return
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for place, one in enumerate(parameters):
        position = f"{place}: " if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD) else ""
        yield f"{name}({position}{one.replace(annotation=one.empty)})"


def _classes_in(annotation, owner):
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        names = vars(sys.modules[owner.__module__])
        parts = [names.get(word) for word in re.findall(r"\w+", annotation)]
    else:
        parts = [] if typing.get_origin(annotation) is typing.Literal else typing.get_args(annotation)
    own = inspect.isclass(annotation) and annotation.__module__.startswith("rollscope")
    return [annotation] if own else [kind for part in parts for kind in _classes_in(part, owner)]


def _commands(name, parser):
    flags = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, child in dict.items(action.choices):
                yield from _commands(f"{name} {command}", child)
        elif not isinstance(action, argparse._HelpAction):
            flags += action.option_strings or [action.dest.upper()]
    yield name
    yield from (f"{name} {flag}" for flag in flags)


if __name__ == "__main__":
    RECORD.write_text("\n".join(promised()) + "\n", encoding="utf-8")
