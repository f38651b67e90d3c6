"""The object codes of early MiniGrid, in which a key is today's ball, and a ball today's box.

Locked doors were then a type of their own, number 5, and a door's third code said whether it was open.
A file does not say which codes it has, but its missions do.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rollscope.episode import Array
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations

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
    # An agent that fails may never see what it was sent for, so the lead must be clear.
    return only_old > 4 * only_current and only_old > _least_votes(episodes)


def _least_votes(episodes: Sequence[Demonstration]) -> int:
    """Today's BabyAI levels have nothing with code 8, which was the box."""
    return 0 if any((np.asarray(one.observations)[..., 0] == 8).any() for one in episodes[:_SAMPLE]) else 10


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
