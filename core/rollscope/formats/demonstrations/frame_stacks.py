"""One recorded Atari episode as a `.npy` array of stacked frames, each taken after its action."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.errors import FormatError
from rollscope.formats.demonstrations.recording import Demonstrations

_FRAME_SHAPE = (84, 84, 4)


class _StoredFrames:
    """T + 1 observations over a file of T. The one before the first action is missing, so the first
    stored frame stands in for it. Slices are read on demand, and keep no page of the file in memory."""

    ndim = 4

    def __init__(self, path: Path, steps: int, scale: float) -> None:
        self._path = path
        self._scale = scale
        self.shape = (steps + 1, *_FRAME_SHAPE)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice | Array) -> Array:
        frames = np.asarray(_map(self._path)[np.maximum(np.arange(len(self))[rows] - 1, 0)])
        return (
            frames
            if frames.dtype == np.uint8
            else np.clip(np.rint(frames * self._scale), 0, 255).astype(np.uint8)
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype=dtype)


def holds_frame_stacks(path: Path) -> bool:
    try:
        _map(path)
    except FormatError:
        return False
    return True


def read_frame_stacks(path: Path) -> list[Demonstrations]:
    frames = _map(path)
    is_scaled = frames.dtype.kind == "f" and frames[:: max(1, len(frames) // 32)].max() <= 1
    observations = cast(Array, _StoredFrames(path, len(frames), 255 if is_scaled else 1))
    episode = Episode(observations=observations, actions=np.zeros(len(frames), dtype=np.int64), rewards=None)
    return [Demonstrations(episodes=(episode,), has_actions=False)]


def _map(path: Path) -> Array:
    try:
        frames = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise FormatError(
            f"{path} is not a whole .npy array of numbers ({error}). Save it again with numpy.save."
        ) from error
    shape: tuple[int, ...] = getattr(frames, "shape", ())
    if shape[1:] not in (_FRAME_SHAPE, (1, *_FRAME_SHAPE)) or 0 in shape or frames.dtype.kind not in "fiu":
        raise FormatError(
            f"{path} has shape {list(shape)}. A frame stack is [steps, 84, 84, 4] or [steps, 1, 84, 84, 4]."
        )
    return cast(Array, frames[:, 0] if frames.ndim == 5 else frames)
