"""Which of an env's attributes its constructor works out from others, as CartPole's `total_mass`."""

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np

from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import WRAPPERS_ARGUMENT, make_base_env
from rollscope.envs.physics import simulator_of
from rollscope.specs import EnvSpec

_LARGEST_ARRAY = 256


def derived_attributes(spec: EnvSpec, attributes: Mapping[str, Any]) -> dict[str, Any] | None:
    """The other numbers and arrays that would differ, had the constructor's own source held these values.

    None where that cannot be found out.
    """
    with closing(make_base_env(spec)) as env:
        kind, usual = type(simulator := simulator_of(env)), _numbers(simulator)
    given = {**find_registration(spec.id).kwargs, **spec.kwargs, **spec.varied("argument")}
    arguments = {
        name: value for name, value in given.items() if name not in ("max_episode_steps", WRAPPERS_ARGUMENT)
    }
    try:
        again, varied = (_constructed(kind, arguments, forced) for forced in ({}, attributes))
    except Exception:  # The env's own code may raise anything.
        return None
    # What differs between two plain envs, such as a seed or a clock, follows from nothing.
    steady = [name for name, value in usual.items() if again.get(name) == value and name not in attributes]
    return {name: varied[name] for name in steady if varied.get(name, usual[name]) != usual[name]}


def _constructed(kind: Any, arguments: Mapping[str, Any], forced: Mapping[str, Any]) -> dict[str, Any]:
    def assign(env: Any, name: str, value: Any) -> None:
        kind.__setattr__(env, name, forced.get(name, value))

    env = type(kind.__name__, (kind,), {**forced, "__setattr__": assign})(**arguments)
    numbers = _numbers(env)
    with suppress(AttributeError):
        env.close()
    return numbers


def _numbers(simulator: Any) -> dict[str, Any]:
    """As JSON holds them."""
    found = {}
    for name, value in vars(simulator).items():
        if isinstance(value, int | float | np.generic | np.ndarray):
            array = np.asarray(value)
            if array.dtype.kind in "biuf" and array.size <= _LARGEST_ARRAY:
                found[name] = array.tolist()
    return found
