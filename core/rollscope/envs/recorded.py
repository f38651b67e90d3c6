"""From the env that a set of demonstrations names to the one that is made."""

from dataclasses import replace

from rollscope.envs.catalog import find_registration
from rollscope.envs.recorded_wrappers import WRAPPERS_ARGUMENT
from rollscope.envs.resolve import Resolved, resolve_env
from rollscope.specs import Json

NO_STEP_LIMIT = -1
"""Gymnasium's `max_episode_steps` for none."""


def recorded_env(env_id: str, kwargs: Json) -> Resolved:
    """Arguments that repeat the registered ones are left out, so that the usual env has its usual spec."""
    spec, _ = resolve_env(env_id)
    registration = find_registration(spec.id)
    usual = {
        **registration.kwargs,
        "max_episode_steps": registration.max_episode_steps or NO_STEP_LIMIT,
        WRAPPERS_ARGUMENT: [
            {"entry_point": one.entry_point, "kwargs": one.kwargs} for one in registration.additional_wrappers
        ],
    }
    own = {
        name: value for name, value in kwargs.items() if name not in usual or not _same(usual[name], value)
    }
    spec, notes = resolve_env(env_id, own)
    # An Atari game that was recorded inside wrappers has had its frames prepared already.
    has_own_frames = WRAPPERS_ARGUMENT in own and any(one.name == "atari" for one in spec.wrappers)
    return replace(spec, wrappers=()) if has_own_frames else spec, notes


def _same(registered: object, recorded: object) -> bool:
    """JSON has turned tuples into lists."""
    if isinstance(registered, tuple | list) and isinstance(recorded, list):
        return len(registered) == len(recorded) and all(map(_same, registered, recorded))
    return (registered == recorded) is True
