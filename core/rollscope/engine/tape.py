"""Per-step arrays of B running episodes, written a whole batch at a time."""

from collections.abc import Mapping

import numpy as np

from rollscope.episode import Array


class Tape:
    def __init__(self, size: int) -> None:
        self._rows = np.arange(size)
        self.tracks: dict[str, Array] = {}

    def write(self, steps: Array, values: Mapping[str, Array]) -> None:
        """Put row r of each [B, ...] value at step `steps[r]` of that row's episode."""
        for name, batch in values.items():
            try:
                self.tracks[name][self._rows, steps] = batch
            except (KeyError, IndexError):
                self._grow(name, batch, 2 * int(steps.max()) + 256)
                self.tracks[name][self._rows, steps] = batch

    def cut(self, row: int, length: int) -> dict[str, Array]:
        return {name: track[row, :length].copy() for name, track in self.tracks.items()}

    def _grow(self, name: str, batch: Array, length: int) -> None:
        track = np.empty((len(batch), length, *batch.shape[1:]), dtype=batch.dtype)
        if (old := self.tracks.get(name)) is not None:
            track[:, : old.shape[1]] = old
        self.tracks[name] = track
