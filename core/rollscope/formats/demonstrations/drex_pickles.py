"""D-REX's `dataset.pkl`, of [observations, actions, rewards] triples, and `prebuilt.pkl`, by ε."""

from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Episode
from rollscope.errors import FormatError
from rollscope.formats.demonstrations.recording import Demonstrations
from rollscope.formats.limits import MAX_FILE_BYTES, read_limited
from rollscope.formats.restricted_pickle import load_pickle

FILE_NAMES = ("dataset.pkl", "prebuilt.pkl")


def read_drex_pickle(path: Path) -> list[Demonstrations]:
    """Observations come before their action, and the final one is not stored."""
    content = load_pickle(read_limited(path, MAX_FILE_BYTES), source=path)
    if not isinstance(content, list | tuple) or not content:
        raise FormatError(f"{path} is not a list of episodes, or is empty. Give a D-REX dataset.pkl.")
    by_noise = all(_is_noise_level(entry) for entry in content)
    levels = [(float(noise), group) for noise, group in content] if by_noise else [(None, content)]
    return [_demonstrations(group, noise, path) for noise, group in levels]


def _is_noise_level(entry: Any) -> bool:
    return (
        isinstance(entry, list | tuple)
        and len(entry) == 2
        and isinstance(entry[0], int | float | np.number)
        and isinstance(entry[1], list | tuple)
    )


def _demonstrations(entries: Any, noise: float | None, path: Path) -> Demonstrations:
    episodes: list[Episode] = []
    problems = []
    for index, entry in enumerate(entries):
        try:
            episodes.append(_episode(entry, episodes[0] if episodes else None))
        except (ValueError, TypeError) as error:
            problems.append(f"Episode {index} of {path.name} was left out: {str(error).rstrip('.')}.")
    if not episodes:
        raise FormatError(
            f"{path} holds no usable episode. {' '.join(problems[:1])} "
            "Each must be [observations (T, d), actions (T, m), rewards (T,)]."
        )
    return Demonstrations(episodes=tuple(episodes), noise=noise, notes=tuple(problems))


def _episode(entry: Any, first: Episode | None) -> Episode:
    observations, actions, rewards = (np.asarray(part) for part in entry)
    if any(array.dtype.kind not in "fiub" for array in (observations, actions, rewards)):
        raise ValueError("it holds something other than numbers")
    if observations.ndim != 2 or not len(actions):
        raise ValueError(f"its observations have shape {list(observations.shape)}")
    sizes = (observations.shape[1:], actions.shape[1:])
    if first is not None and sizes != (np.asarray(first.observations).shape[1:], first.actions.shape[1:]):
        raise ValueError("its observations or actions differ in size from the first episode's")
    return Episode(observations=observations, actions=actions, rewards=rewards.reshape(-1))
