"""Films are made on demand in a worker, and kept as MP4 files that the player streams."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rollscope.episode import Episode
from rollscope.files import atomic_write
from rollscope.specs import EnvSpec

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Film:
    path: Path
    fps: float
    """Frame t shows step t, so this is also steps per second."""


@dataclass(frozen=True, kw_only=True)
class PendingFilm:
    name: str
    future: Future[Film]


class FilmCache:
    def __init__(self, folder: Path, workers: Executor) -> None:
        self._folder = folder
        self._workers = workers
        self._requested: dict[str, Future[Film]] = {}
        self._lock = threading.Lock()

    def of_episode(self, key: str, env: EnvSpec, episode: Episode) -> PendingFilm:
        return self.request(f"{key}-{episode.seed}", partial(_film_episode, env, episode))

    def request(self, name: str, write: Callable[[Path], float]) -> PendingFilm:
        """The film of this name: letters, digits and dashes that follow from its content.

        If it is not there yet, `write(path) -> fps` makes it in a worker. One that failed is tried again.
        """
        path = self._folder / f"{name}.mp4"
        with self._lock:
            future = self._requested.get(name)
            if future is None or future.done():
                if (film := _stored(path)) is None:
                    future = self._workers.submit(_make, path, write)
                else:
                    future = Future()
                    future.set_result(film)
                self._requested[name] = future
            return PendingFilm(name=name, future=future)

    def find(self, name: str) -> Future[Film] | None:
        """Only what this process has requested, so a name from a URL never becomes a path."""
        return self._requested.get(name)


def _stored(path: Path) -> Film | None:
    try:
        about = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return Film(path=path, fps=about["fps"]) if about["format"] == FORMAT_VERSION and path.exists() else None


def _make(path: Path, write: Callable[[Path], float]) -> Film:
    fps = write(path)
    with atomic_write(path.with_suffix(".json")) as temporary:
        temporary.write_text(json.dumps({"format": FORMAT_VERSION, "fps": fps}), encoding="utf-8")
    return Film(path=path, fps=fps)


def _film_episode(env: EnvSpec, episode: Episode, path: Path) -> float:
    from rollscope.rollout.frames import film_episode

    return film_episode(env, episode, path)
