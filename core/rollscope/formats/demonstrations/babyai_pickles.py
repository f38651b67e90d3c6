"""BabyAI's list of (mission, packed images, directions, actions). It stores no rewards.

In early MiniGrid's object codes, a key is today's ball, and a ball today's box. Locked doors were a type of
their own, number 5, and a door's third code said whether it was open. Only a file's missions show its codes.
"""

import pickle
import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.errors import missing_extra
from rollscope.formats.demonstrations.large_pickles import PROTOCOL, bytes_of, dump_list
from rollscope.formats.demonstrations.recording import (
    GRID_ACTIONS,
    Demonstration,
    Demonstrations,
    collect,
    numbers,
    observations_before,
)
from rollscope.formats.restricted_pickle import StandIns, load_pickle

_ENV_CLASS = object()
_OLD_CODES = (
    "These were recorded with early MiniGrid's object codes, and are read into today's. Saved straight "
    "from BabyAI's format to the same, they keep the early codes."
)
_DIRECTIONS = 4
_BLOSC_HEADER = struct.Struct("<4xI4xI")
# Room for a view of 16 by 16 cells, where BabyAI's has 7 by 7, and for the pickle around it.
_MOST_BYTES_A_STEP, _PICKLE_BYTES = 16 * 16 * 3, 4096


def _action(value: int) -> int:
    if type(value) is not int:
        raise ValueError("it holds an action that is not a whole number")
    return value


def _actions_of(owner: object, name: object) -> object:
    """Stands in for `getattr`, which the stream calls to reach the enum of actions."""
    if owner is not _ENV_CLASS or name != "Actions":
        raise ValueError("it calls getattr for something other than MiniGrid's actions")
    return _action


STAND_INS: StandIns = {
    ("builtins", "getattr"): _actions_of,
    ("gym_minigrid.minigrid", "MiniGridEnv"): _ENV_CLASS,
    ("gym_minigrid.minigrid", "MiniGridEnv.Actions"): _action,
    ("minigrid.core.actions", "Actions"): _action,
}


def is_babyai_entry(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 4 and isinstance(entry[0], str)


def read_babyai(entries: list[Any], path: Path) -> Demonstrations:
    read = partial(_demonstration, _blosc(), path)
    found = collect(path, enumerate(entries), read, format="babyai", action_count=len(GRID_ACTIONS))
    if not has_old_codes(found.episodes):
        return found
    return replace(read_as(found, old_codes=True), notes=(_OLD_CODES,))


def write_babyai(demos: Demonstrations, path: Path) -> None:
    """Actions are plain integers, so the file opens without MiniGrid."""
    dump_list(map(partial(_entry, _blosc(), demos.old_codes), demos.episodes), path)


def _entry(blosc: Any, old_codes: bool, episode: Demonstration) -> tuple[Any, ...]:
    images = observations_before(episode)
    packed = blosc.compress(pickle.dumps(to_old_codes(images) if old_codes else images, PROTOCOL), typesize=1)
    return episode.mission, packed, np.asarray(episode.directions).tolist(), episode.actions.tolist()


def _demonstration(blosc: Any, path: Path, entry: Any) -> Demonstration:
    if not is_babyai_entry(entry):
        raise ValueError("it is not (mission, images, directions, actions)")
    actions = _codes(entry[3], "actions", len(GRID_ACTIONS))
    directions = _codes(entry[2], "directions", _DIRECTIONS)
    images = _unpack(blosc, bytes_of(entry[1], path), max(len(actions), len(directions)))
    if not len(images) == len(directions) == len(actions):
        raise ValueError(
            f"it has {len(images)} images, {len(directions)} directions and {len(actions)} actions"
        )
    return Demonstration(
        mission=entry[0], observations=images, directions=directions, actions=actions, rewards=None
    )


def _codes(values: Any, what: str, count: int) -> Array:
    codes = np.asarray(numbers(values, what))
    if codes.dtype.kind not in "iu" or codes.size != len(codes) or codes.min() < 0 or codes.max() >= count:
        raise ValueError(f"its {what} go outside 0 to {count - 1}")
    return codes.reshape(-1).astype(np.int64, copy=False)


def _unpack(blosc: Any, packed: Any, steps: int) -> Array:
    """`blosc.unpack_array` would unpickle without restriction."""
    if not isinstance(packed, bytes) or len(packed) < _BLOSC_HEADER.size:
        raise ValueError("its images are not packed with blosc")
    unpacked_size, packed_size = _BLOSC_HEADER.unpack_from(packed)
    if packed_size != len(packed):
        raise ValueError("its packed images are cut short")
    if unpacked_size > steps * _MOST_BYTES_A_STEP + _PICKLE_BYTES:
        raise ValueError(f"its images unpack to far more than its {steps} steps need")
    try:
        data = blosc.decompress(packed)
    except blosc.blosc_extension.error as error:
        raise ValueError("its packed images are damaged") from error
    images = np.asarray(load_pickle(data, source="its array of images"))
    if images.ndim != 4 or images.shape[3] != 3 or images.dtype != np.uint8:
        raise ValueError(f"its images are {images.dtype} {list(images.shape)}, not uint8 [T, 7, 7, 3]")
    return images


def _blosc() -> Any:
    try:
        import blosc
    except ImportError as error:
        raise missing_extra("A BabyAI file", "babyai") from error
    # Threads would make the packed bytes differ from run to run.
    blosc.set_nthreads(1)
    return blosc


_DOOR, _OLD_LOCKED_DOOR = 4, 5
_OPEN, _CLOSED, _LOCKED = 0, 1, 2
_COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
_OBJECTS = {"key": 5, "ball": 6, "box": 7}
_NAMED = re.compile(f"({'|'.join(_COLOURS)}) ({'|'.join(_OBJECTS)})")
_SAMPLE = 300


def has_old_codes(episodes: Sequence[Demonstration]) -> bool:
    """True if today's codes never show some objects that the missions name, and the old codes do."""
    only_old = only_current = 0
    for episode in episodes[:: max(1, len(episodes) // _SAMPLE)]:
        cells = np.asarray(episode.observations).reshape(-1, 3)
        for colour, name in _NAMED.findall(episode.mission or ""):
            types = cells[cells[:, 1] == _COLOURS.index(colour), 0]
            current, old = _OBJECTS[name] in types, _OBJECTS[name] + 1 in types
            only_old += old and not current
            only_current += current and not old
    if only_old <= 4 * only_current:  # An agent that fails may never see what it was sent for.
        return False
    # Today's BabyAI levels have nothing with code 8, which was the box.
    has_old_box = any((np.asarray(one.observations)[..., 0] == 8).any() for one in episodes[:_SAMPLE])
    return only_old > (0 if has_old_box else 10)


def read_as(demos: Demonstrations, *, old_codes: bool) -> Demonstrations:
    """The set as it reads if its file has these codes."""
    if old_codes == demos.old_codes:
        return demos
    recode = to_current_codes if old_codes else to_old_codes
    episodes = (replace(one, observations=recode(np.asarray(one.observations))) for one in demos.episodes)
    return replace(demos, episodes=tuple(episodes), old_codes=old_codes)


def to_current_codes(images: Array) -> Array:
    types, is_open, new = images[..., 0], images[..., 2] == 1, images.copy()
    new[..., 0] -= types >= _OLD_LOCKED_DOOR
    states = np.select([is_open, types == _DOOR], [_OPEN, _CLOSED], _LOCKED)
    new[..., 2] = np.where(new[..., 0] == _DOOR, states, images[..., 2])
    return new


def to_old_codes(images: Array) -> Array:
    """A locked door that has been opened comes back as an ordinary open one."""
    is_door, states, old = images[..., 0] == _DOOR, images[..., 2], images.copy()
    old[..., 0] += (images[..., 0] > _DOOR) | (is_door & (states == _LOCKED))
    old[..., 2] = np.where(is_door, states == _OPEN, states)
    return old
