"""D-REX's `dataset.pkl`, of [observations, actions, rewards] triples, and `prebuilt.pkl`, by ε.

Observations come before their action, and the final one is not stored.
"""

from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.formats.demonstrations.large_pickles import dump_list
from rollscope.formats.demonstrations.recording import (
    Demonstration,
    Demonstrations,
    action_column,
    collect,
    numbers,
    observations_before,
    reward_column,
    rewards_or_nan,
)


def is_noise_level(entry: Any) -> bool:
    is_pair = isinstance(entry, list | tuple) and len(entry) == 2
    return is_pair and isinstance(entry[0], int | float | np.number) and isinstance(entry[1], list | tuple)


def read_dataset(entries: list[Any], path: Path) -> Demonstrations:
    return collect(path, enumerate((None, entry) for entry in entries), _demonstration, format="drex")


def read_prebuilt(levels: list[Any], path: Path) -> Demonstrations:
    entries = ((float(noise), entry) for noise, group in levels for entry in group)
    return collect(path, enumerate(entries), _demonstration, format="drex-prebuilt")


def write_dataset(demos: Demonstrations, path: Path) -> None:
    dump_list(map(_triple, demos.episodes), path)


def write_prebuilt(demos: Demonstrations, path: Path) -> None:
    levels = ((level.episodes[0].noise, list(map(_triple, level.episodes))) for level in demos.by_noise())
    dump_list(levels, path)


def _triple(episode: Demonstration) -> list[Array]:
    return [observations_before(episode), episode.actions, rewards_or_nan(episode)]


def _demonstration(labelled: tuple[float | None, Any]) -> Demonstration:
    noise, entry = labelled
    if not isinstance(entry, list | tuple) or len(entry) != 3:
        raise ValueError("it is not [observations (T, d), actions (T, m), rewards (T,)]")
    observations = numbers(entry[0], "observations")
    if observations.ndim != 2:
        raise ValueError(f"its observations have shape {list(observations.shape)}, not (T, d)")
    actions, rewards = action_column(entry[1]), reward_column(entry[2])
    return Demonstration(observations=observations, actions=actions, rewards=rewards, noise=noise)
