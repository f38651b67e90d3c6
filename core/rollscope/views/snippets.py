"""Writes the Python that a view shows. Every value goes through `repr`, so a user's text stays text."""

import os
from collections.abc import Mapping
from textwrap import indent
from typing import Any

import numpy as np

from rollscope.files import short_path

_LINE = 76


class Code(str):
    """An argument that is Python already, such as a variable's name."""


def call(function: str, *arguments: Any, **options: Any) -> Code:
    """Options that are None are left out. A long call has a line for each argument.

    >>> print(call("rollscope.roll_out", "it's", Code("mine"), episodes=5, env=None, steps=(1, 2.5)))
    rollscope.roll_out("it's", mine, episodes=5, steps=(1, 2.5))
    """
    parts = [literal(argument) for argument in arguments]
    parts += [f"{name}={literal(value)}" for name, value in options.items() if value is not None]
    whole = f"{function}({', '.join(parts)})"
    if len(whole) > _LINE or "\n" in whole:
        lines = "".join(indent(f"{part},\n", "    ") for part in parts)
        whole = f"{function}(\n{lines})"
    return Code(whole)


def literal(value: Any) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        value = short_path(value)
    if isinstance(value, str):
        text = repr(str(value))
        return text if '"' in value or "'" in value else f'"{text[1:-1]}"'
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    return f'float("{value}")' if isinstance(value, float) and not np.isfinite(value) else repr(value)


def flags(**options: Any) -> list[str]:
    """Command-line words. What is None or False is left out, and a list repeats its flag.

    >>> flags(max_steps=5, pool=True, env=None, baseline="-x")
    ['--max-steps', '5', '--pool', '--baseline=-x']
    """
    words = []
    for name, given in options.items():
        flag = f"--{name.rstrip('_').replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    return words
