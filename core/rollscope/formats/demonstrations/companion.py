"""What a foreign format has no room for, kept in a small JSON file beside it. The set opens without it."""

import json
import math
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.demonstrations.babyai_pickles import read_as
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations, Rewards
from rollscope.formats.limits import MAX_METADATA_BYTES, read_limited
from rollscope.outputs import Output
from rollscope.specs import WrapperSpec

FORMAT_VERSION = 1
SUFFIX = ".rollscope"
_FACTS: dict[str, Any] = {"env": str | None, "has_actions": bool, "action_count": int | None, "masked": bool}
_COLUMNS: dict[str, Any] = {
    "seed": int | None,
    "name": str | None,
    "noise": float | None,
    "success": bool | None,
    "terminated": bool,
    "truncated": bool,
    "capped": bool,
}


def companion_of(path: Path) -> Path:
    return path.with_name(path.name + SUFFIX)


def companion_output(output: Output) -> Output:
    """Its suffix is ours, and it is of use only with the set that it was written for."""
    return replace(output, path=companion_of(output.path), overwrite=True, inputs=())


def write_companion(demos: Demonstrations, output: Output, *, with_returns: bool) -> None:
    content = {
        "format": FORMAT_VERSION,
        "checksum": _checksum(demos),
        **{name: getattr(demos, name) for name in _FACTS},
        "env_kwargs": demos.env_kwargs,
        "wrappers": demos.wrappers and [asdict(wrapper) for wrapper in demos.wrappers],
        "rewards": demos.rewards,
        "old_codes": demos.old_codes,
        "notes": demos.notes,
        "episodes": {name: [getattr(episode, name) for episode in demos.episodes] for name in _COLUMNS},
        "returns": [episode.true_return for episode in demos.episodes] if with_returns else None,
    }
    companion_output(output).write(json.dumps(content, separators=(",", ":")))


def with_companion(demos: Demonstrations, path: Path) -> Demonstrations:
    companion = companion_of(path)
    if not companion.exists():
        return demos
    try:
        content = json.loads(read_limited(companion, MAX_METADATA_BYTES))
        if content["format"] != FORMAT_VERSION:
            raise ValueError("it is from a newer Rollscope, so upgrade")
        if content["checksum"] != _checksum(demos):
            raise ValueError("it describes other episodes than the file now holds")
        return _apply(demos, content)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError, FormatError) as error:
        cause = error if type(error) is ValueError else "it is damaged"
        return replace(demos, notes=(*demos.notes, f"{companion.name} was ignored: {cause}."))


def _apply(demos: Demonstrations, content: Any) -> Demonstrations:
    columns = [[_typed(one, kind) for one in content["episodes"][name]] for name, kind in _COLUMNS.items()]
    if demos.format == "babyai":
        demos = read_as(demos, old_codes=_typed(content.get("old_codes", False), bool))
    returns = content["returns"] or [None] * len(demos.episodes)
    if content["rewards"] not in get_args(Rewards):
        raise TypeError
    episodes = tuple(
        _with_return(replace(episode, **dict(zip(_COLUMNS, row, strict=True))), _typed(total, float | None))
        for episode, total, *row in zip(demos.episodes, returns, *columns, strict=True)
    )
    return replace(
        demos,
        episodes=episodes,
        env_kwargs=_typed(content.get("env_kwargs", {}), dict),
        wrappers=_wrappers(content.get("wrappers")),
        rewards=content["rewards"],
        notes=tuple(_typed(note, str) for note in _typed(content["notes"], list)),
        **{name: _typed(content[name], kind) for name, kind in _FACTS.items()},
    )


def _wrappers(listed: Any) -> tuple[WrapperSpec, ...] | None:
    if listed is None:
        return None
    return tuple(WrapperSpec(name=_typed(w["name"], str), kwargs=_typed(w["kwargs"], dict)) for w in listed)


def _with_return(episode: Demonstration, total: float | None) -> Demonstration:
    if total is None:
        return episode
    rewards = np.zeros(episode.length)
    rewards[-1] = total
    return replace(episode, rewards=rewards)


def _typed(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind) or (isinstance(value, float) and not math.isfinite(value)):
        raise TypeError
    return value


def _checksum(demos: Demonstrations) -> int:
    """Of the lengths and the actions, which every format but the frame stacks keeps exactly."""
    total = zlib.crc32(np.array([episode.length for episode in demos.episodes], dtype="<i8").tobytes())
    for episode in demos.episodes:
        total = zlib.crc32(np.ascontiguousarray(episode.actions, dtype="<f4").tobytes(), total)
    return total
