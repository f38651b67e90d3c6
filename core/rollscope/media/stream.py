"""A film that can be played while it is being made: a fragmented MP4 that only grows."""

import json
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from rollscope.episode import Array
from rollscope.errors import CancelledError

_MOST_BYTES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class FilmStream:
    """One process records into the folder. Another reads it, and removes it to stop the recording."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def record(self, frames: Iterable[Array], path: Path, *, fps: float) -> None:
        """Stream the frames, then leave them at `path` as an ordinary MP4."""
        from rollscope.media.video import Mp4Writer, defragment

        about = self.folder / "stream.json"
        about.write_text(json.dumps({"fps": fps}), encoding="utf-8")
        with closing(Mp4Writer(self._video, fps=fps, fragmented=True)) as writer:
            for frame in frames:
                if not about.exists():
                    raise CancelledError("The film is no longer wanted.")
                writer.add(frame)
        defragment(self._video, path)

    def fps(self) -> float | None:
        """None until there is something to read."""
        with suppress(OSError, ValueError):
            if self.size():
                return float(json.loads((self.folder / "stream.json").read_bytes())["fps"])
        return None

    def size(self) -> int:
        try:
            return self._video.stat().st_size
        except OSError:
            return 0

    def read(self, offset: int) -> bytes | None:
        """None if the stream has gone."""
        try:
            with self._video.open("rb") as file:
                file.seek(offset)
                return file.read(_MOST_BYTES_AT_ONCE)
        except OSError:
            return None

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def _video(self) -> Path:
        return self.folder / "stream.mp4"
