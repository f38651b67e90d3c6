"""A Minari dataset's `env_spec`, to and from an id with keyword arguments."""

import json
from dataclasses import replace
from typing import Any

from rollscope.errors import RollscopeError
from rollscope.formats.demonstrations.recording import Demonstrations
from rollscope.specs import Json

_LIMIT, _WRAPPERS, _NO_LIMIT = "max_episode_steps", "additional_wrappers", -1
_ONLY_WATCHING = (
    *("DataCollector", "HumanRendering", "OrderEnforcing", "PassiveEnvChecker"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection"),
)


def read_env_spec(text: str | None) -> tuple[str | None, Json]:
    """The step limit and the wrappers join the arguments, under Gymnasium's names for them."""
    if not (recorded := json.loads(text or "{}")):
        return None, {}
    kwargs: dict[str, Any] = {**(recorded.get("kwargs") or {})}
    kwargs.pop("render_mode", None)
    if _LIMIT in recorded:
        kwargs[_LIMIT] = int(recorded[_LIMIT] or _NO_LIMIT)
    kwargs[_WRAPPERS] = [
        {"entry_point": wrapper["entry_point"], "kwargs": wrapper.get("kwargs")}
        for wrapper in recorded.get(_WRAPPERS) or ()
        if wrapper["entry_point"].rpartition(":")[2] not in _ONLY_WATCHING
    ]
    return recorded.get("id"), kwargs


def written_env_spec(demos: Demonstrations) -> Any:
    """What Minari's `recover_environment` needs, or None where that env would not give these observations."""
    from gymnasium.envs.registration import WrapperSpec

    from rollscope.envs.catalog import find_registration

    kwargs = dict(demos.env_kwargs)
    # Only a set that came from Minari lists its wrappers, and so is known to be just as its env gave it.
    if demos.env is None or _WRAPPERS not in kwargs or demos.kind == "frames":
        return None
    try:
        registration = find_registration(demos.env)
    except RollscopeError:
        return None
    limit = kwargs.pop(_LIMIT, registration.max_episode_steps)
    wrappers = [
        WrapperSpec(name=one["entry_point"].rpartition(":")[2], **one) for one in kwargs.pop(_WRAPPERS)
    ]
    spec = replace(
        registration,
        kwargs={**registration.kwargs, **kwargs},
        max_episode_steps=None if limit == _NO_LIMIT else limit,
        additional_wrappers=tuple(wrappers),
    )
    return spec if isinstance(spec.entry_point, str) else None
