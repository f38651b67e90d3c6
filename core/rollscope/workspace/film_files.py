"""Finished films on disk. They can always be made again, so the least recently used give way to a cap."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rollscope.files import atomic_write

FORMAT_VERSION = 1
DRAFTS = "drafts"
_IN_USE_SECONDS = 60
_STALE_DRAFT_SECONDS = 6 * 3600


@dataclass(frozen=True, kw_only=True)
class Film:
    path: Path
    fps: float
    """Frame t shows step t, so this is also steps per second."""


def use_film(path: Path) -> Film | None:
    """The film, now marked as just used. None if it is missing, damaged or of another format."""
    try:
        about = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        if about["format"] != FORMAT_VERSION or path.is_symlink() or not path.stat().st_size:
            return None
        os.utime(path)
        return Film(path=path, fps=float(about["fps"]))
    except (OSError, ValueError, LookupError, TypeError):
        return None


def keep_film(draft: Path, path: Path, fps: float) -> Film:
    draft.replace(path)
    with atomic_write(path.with_suffix(".json")) as temporary:
        temporary.write_text(json.dumps({"format": FORMAT_VERSION, "fps": fps}), encoding="utf-8")
    return Film(path=path, fps=fps)


def trim_films(folder: Path, cap: int, *, spare_recent: bool = True) -> None:
    """Delete films, oldest use first, until the rest fit in `cap` bytes.

    Args:
        spare_recent: keep those of the last minute, which someone may be about to play or save.
    """
    now, films = time.time(), sorted(_entries(folder, "*.mp4"))
    total = sum(size for _, size, _ in films)
    for used, size, path in films:
        if total <= cap or (spare_recent and now - used < _IN_USE_SECONDS):
            break
        with suppress(OSError):
            path.with_suffix(".json").unlink(missing_ok=True)
            path.unlink()
        total -= size
    for changed, _, draft in _entries(folder / DRAFTS, "*"):
        if now - changed > _STALE_DRAFT_SECONDS:
            shutil.rmtree(draft, ignore_errors=True)


def _entries(folder: Path, pattern: str) -> Iterator[tuple[float, int, Path]]:
    for path in folder.glob(pattern):
        with suppress(OSError):  # Another process may be trimming too.
            status = path.lstat()
            yield status.st_mtime, status.st_size, path
