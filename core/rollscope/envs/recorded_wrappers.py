"""Wrappers that are part of the env itself, as in a Minari dataset's `env_spec`.

A policy's wrappers only change its view. These change the observations and rewards that are stored.
"""

import importlib
import inspect
import re
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import WrapperSpec as RegisteredWrapper

from rollscope import user_code
from rollscope.errors import UsageError, missing_extra

WRAPPERS_ARGUMENT = "additional_wrappers"
"""Among an env's keyword arguments: a list of `{"entry_point": "module:Class", "kwargs": {...}}`."""
# Those of Gymnasium's that neither open a window nor write a file.
_KNOWN_HOMES = re.compile(
    r"gymnasium\.wrappers\.(atari_preprocessing|common|(stateful|transform)_(action|observation|reward))"
    r"|minigrid\.wrappers"
)


def registered_wrappers(env_id: str, recorded: Any) -> tuple[RegisteredWrapper, ...]:
    try:
        return tuple(_registered(env_id, str(one["entry_point"]), one["kwargs"]) for one in recorded)
    except (KeyError, TypeError) as error:
        raise UsageError(
            f"The {WRAPPERS_ARGUMENT} of {env_id} must be a list of mappings with entry_point and kwargs."
        ) from error


def _registered(env_id: str, entry_point: str, kwargs: dict[str, Any] | None) -> RegisteredWrapper:
    module, _, name = entry_point.partition(":")
    wrapper: Any
    if _KNOWN_HOMES.fullmatch(module):
        try:
            wrapper = getattr(importlib.import_module(module), name, None)
        except ImportError as error:
            raise missing_extra(name, "minigrid") from error
    else:
        wrapper = user_code.resolve(entry_point)
    is_wrapper = isinstance(wrapper, type) and issubclass(wrapper, gym.Wrapper)
    # A wrapper that does not record its arguments can only be made again if it takes none.
    if not is_wrapper or (kwargs is None and len(inspect.signature(wrapper).parameters) > 1):
        raise UsageError(
            f"{env_id} was recorded inside {entry_point[:200]}, which cannot be made again from the record. "
            "Register the wrapped env under a new name in a module of your own, and give --import and --env."
        )
    return RegisteredWrapper(name=name, entry_point=entry_point, kwargs=dict(kwargs or {}))
