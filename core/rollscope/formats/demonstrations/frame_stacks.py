"""Atari episodes as `.npy` arrays of stacked frames, each taken after its action. One file an episode."""

from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import FormatError
from rollscope.formats.demonstrations.lazy_arrays import lazy_array, with_first_repeated
from rollscope.formats.demonstrations.recording import (
    Demonstration,
    Demonstrations,
    all_observations,
    collect,
)


def holds_frame_stacks(path: Path) -> bool:
    try:
        _map(path)
    except FormatError:
        return False
    return True


def read_frame_stacks(path: Path) -> Demonstrations:
    """One file, or a folder of them."""
    files = sorted(path.glob("*.npy"), key=lambda file: (len(file.name), file.name)) or [path]
    entries = ((file.stem, file) for file in files)
    return collect(path, entries, _demonstration, format="npy", has_actions=False, timing="after")


def write_frame_stacks(demos: Demonstrations, path: Path) -> None:
    """One episode to a path that ends in .npy; any number to a folder."""
    single = path.suffix.lower() == ".npy"
    if not single:
        path.mkdir()
    for index, episode in enumerate(demos.episodes):
        with (path if single else path / f"{index}.npy").open("wb") as file:
            np.save(file, all_observations(episode)[1:, None])


def _demonstration(path: Path) -> Demonstration:
    frames = _map(path)
    is_scaled = frames.dtype.kind == "f" and frames[:: max(1, len(frames) // 32)].max() <= 1
    stored = lazy_array(partial(_read, path, 255 if is_scaled else 1), frames.shape)
    placeholders = np.zeros(len(frames), dtype=np.int64)
    return Demonstration(observations=with_first_repeated(stored), actions=placeholders, rewards=None)


def _read(path: Path, scale: float, start: int, stop: int) -> Array:
    """Mapped anew each time, so that no page of the file stays in memory."""
    frames = np.array(_map(path)[start:stop])
    return frames if frames.dtype == np.uint8 else np.clip(np.rint(frames * scale), 0, 255).astype(np.uint8)


def _map(path: Path) -> Array:
    try:
        if not path.is_file():
            raise ValueError("it is not an ordinary file")
        frames = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise FormatError(f"{path.name} is not a whole .npy array of numbers ({error}).") from error
    shape: tuple[int, ...] = getattr(frames, "shape", ())
    if shape[1:] not in (FRAME_SHAPE, (1, *FRAME_SHAPE)) or 0 in shape or frames.dtype.kind not in "fiu":
        raise FormatError(f"{path.name} has shape {list(shape)}, not [T, 84, 84, 4] or [T, 1, 84, 84, 4].")
    return cast(Array, frames[:, 0] if frames.ndim == 5 else frames)
