"""Builds the class that `--network` names, from the arguments given and from the env."""

import ast
import inspect
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.errors import UsageError

_SEEN, _DONE = "(states?|obs|observations?|inputs?|s)", "(actions?|acts?|outputs?|a)"
_SIZE = "(n|nb|num|dim)_?{0}|{0}_?(space_)?(dims?|dimension|size|n|num|count)"
_BOUND = re.compile(r"max_act(ion)?|act(ion)?_(max|limit|bound|high|scale)")


def parse_network(reference: str) -> tuple[str, list[Any], dict[str, Any]]:
    """The class and its arguments, which are read as data.

    >>> parse_network("nets:Actor(64, layers=[8, 8])")
    ('nets:Actor', [64], {'layers': [8, 8]})
    """
    found = re.fullmatch(r"([\w.]+:[\w.]+)(\(.*\))?", reference.strip(), re.DOTALL)
    try:
        call = ast.parse(f"f{found[2] or '()'}" if found else "", mode="eval").body
        if not (found and isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        return (
            found[1],
            list(map(_value, call.args)),
            {str(one.arg): _value(one.value) for one in call.keywords},
        )
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise UsageError(
            f"'{reference}' does not name a class. Write it as module:Class, or with plain values as "
            "'module:Class(hidden=256, activation=nn.ReLU)'."
        ) from None


def constructor_arguments(
    kind: Any, reference: str, observations: Space, actions: Space
) -> inspect.BoundArguments:
    """Raises `UsageError`, naming them, for arguments that neither the user nor the env gives."""
    name, given, keywords = parse_network(reference)
    try:
        bound = inspect.signature(kind).bind_partial(*given, **keywords)
    except TypeError as error:
        raise UsageError(
            f"{reference} cannot be built: {error}. It takes {inspect.signature(kind)}."
        ) from None
    left = [
        one
        for one in bound.signature.parameters.values()
        if one.name not in bound.arguments and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
    required = [one.name for one in left if one.default is one.empty]
    for one in left:
        usual = _usual(one.name.lower(), observations, actions)
        if usual is not None and one.name in required:
            bound.arguments[one.name] = usual
        elif usual is not None and isinstance(one.default, int | float) and one.default != usual:
            # Weights show a wrong size by not loading, but nothing shows a wrong bound.
            if _BOUND.fullmatch(one.name.lower()):
                raise UsageError(
                    f"{name} has {one.name}={one.default} by default, and the env's bound is {usual:g}. "
                    f"Say which it was trained with: --network '{name}({one.name}={usual:g})'."
                )
            if len(observations.shape or ()) == 1:
                bound.arguments[one.name] = usual
    missing = [one for one in required if one not in bound.arguments]
    if len(missing) == 2 and missing == required and not (given or keywords):
        names = ("obs_space", "action_space") if "space" in missing[0] else ("obs_dim", "action_dim")
        bound.arguments.update(
            zip(missing, (_usual(one, observations, actions) for one in names), strict=True)
        )
    elif missing:
        wanted = ", ".join(f"{one}=..." for one in missing)
        raise UsageError(f"{name} needs more arguments. Give them as --network '{name}({wanted})'.")
    return bound


def _usual(name: str, observations: Space, actions: Space) -> Any:
    if re.search(r"(^|_)envs?$|^environment$", name) and not name.startswith(("n_", "num_")):
        both: Mapping[str, Space] = {"observation_space": observations, "action_space": actions}
        # CleanRL passes its vector env.
        return SimpleNamespace(**both, **{f"single_{key}": space for key, space in both.items()})
    if _BOUND.fullmatch(name) and isinstance(actions, spaces.Box):
        is_even = len(np.unique([actions.high, -actions.low])) == 1
        return float(str(actions.high.flat[0])) if is_even else None
    for word, space in ((_SEEN, observations), (_DONE, actions)):
        if re.fullmatch(f"{word}_space", name):
            return space
        if re.fullmatch(f"{word}_shape", name):
            return space.shape or spaces.flatdim(space)
        if re.fullmatch(_SIZE.format(word), name):
            return spaces.flatdim(space)
    return {"device": "cpu", "seed": 0}.get(name)


def _value(node: ast.expr) -> Any:
    if found := re.fullmatch(r"(torch\.)?nn\.(\w+)", ast.unparse(node)):
        from torch.nn.modules import activation

        if found[2] in activation.__all__:
            return getattr(activation, found[2])
    return ast.literal_eval(node)
