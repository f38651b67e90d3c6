"""Films are made on demand in a worker. The one on screen goes first, and can be played as it grows.

They can always be made again, so on disk the least recently used give way to a cap.
"""

import json
import math
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rollscope.engine.heartbeat import beat, watched
from rollscope.episode import Episode
from rollscope.errors import CancelledError, WorkspaceError
from rollscope.files import atomic_write
from rollscope.media.stream import FilmStream
from rollscope.specs import EnvSpec
from rollscope.workspace.database import Settings

FORMAT_VERSION = 1
DRAFTS = "drafts"
_IN_USE_SECONDS = 60
_STALE_DRAFT_SECONDS = 6 * 3600
CAP_SETTING = "film_cap_bytes"
_DEFAULT_CAP = 2_000_000_000
_ABANDONED_SECONDS = 0.6
_STREAM_KEPT_SECONDS = 20
Write = Callable[[Path], float]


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

    `spare_recent` keeps those of the last minute, which someone may be about to play or save.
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


@dataclass(frozen=True, kw_only=True)
class PendingFilm:
    name: str
    future: Future[Film]


@dataclass(kw_only=True, eq=False)
class FilmOrder:
    """One wanted film. An attempt at it may be set aside and begun again; `future` outlasts that."""

    path: Path
    future: Future[Film]
    stream: FilmStream
    write: Write | None = None
    attempt: Future[Film] | None = None
    set_aside: bool = False
    watched_at: float = math.inf
    """When a player last asked for it. Infinite if none has: then code is waiting for it."""

    @property
    def is_made(self) -> bool:
        return self.future.done() and self.future.exception() is None


class FilmCache:
    def __init__(self, folder: Path, workers: Executor, settings: Settings) -> None:
        self.folder = folder
        self._workers = workers
        self._settings = settings
        self._orders: dict[str, FilmOrder] = {}
        self._unfinished: list[FilmOrder] = []
        self._lock = threading.RLock()
        self._warm = False

    @property
    def cap(self) -> int:
        """In bytes."""
        return int(self._settings.get(CAP_SETTING, _DEFAULT_CAP))

    def of_episode(
        self, key: str, env: EnvSpec, episode: Episode, earlier: Sequence[Episode] | None = None
    ) -> PendingFilm:
        """`earlier` is for an episode that ran in a plain loop: those before it, from the loop's start."""
        write = partial(_film_episode, env, episode, earlier or ())
        name = f"{key}-{episode.seed}"
        return self.request(name, write if earlier is None else partial(_write_in_own_process, env, write))

    def request(self, name: str, write: Write) -> PendingFilm:
        """The film of this name: letters, digits and dashes that follow from its content.

        If it is not there yet, `write(path) -> fps` makes it in a worker. One that failed is tried again.
        """
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise ValueError(f"{name!r} is not a film's name.")
        path = self.folder / f"{name}.mp4"
        with self._lock:
            order = self._orders.get(name)
            if order is not None and not order.future.done():
                return PendingFilm(name=name, future=order.future)
            film = use_film(path)
            # An order that is made stays, because a player may still be reading the end of its stream.
            if order is None or film is None or not order.is_made:
                order = self._orders[name] = FilmOrder(path=path, future=Future(), stream=self._new_stream())
                order.future.set_running_or_notify_cancel()
                if film is None:
                    order.write = write
                    self._unfinished.append(order)
                    self._begin(order)
                else:
                    order.future.set_result(film)
            return PendingFilm(name=name, future=order.future)

    def watch(self, name: str) -> FilmOrder | None:
        """For a player that is showing this film. Films that players have left make way for it.

        It finds only what this process has requested, so a name from a URL never becomes a path.
        """
        with self._lock:
            if (order := self._orders.get(name)) is None:
                return None
            order.watched_at = time.monotonic()
            if not order.future.done():
                if order.attempt is None:
                    self._begin(order)
                for other in list(self._unfinished):
                    if order.watched_at - other.watched_at > _ABANDONED_SECONDS:
                        self._set_aside(other)
            elif not self._warm:
                # Whoever watches a stored film will soon click on one that is not.
                self._warm = True
                with suppress(CancelledError):
                    self._workers.submit(_import_cameras)
            return order

    def _new_stream(self) -> FilmStream:
        return FilmStream(self.folder / DRAFTS / uuid.uuid4().hex)

    def _begin(self, order: FilmOrder) -> None:
        assert order.write is not None
        order.stream, order.set_aside, self._warm = self._new_stream(), False, True
        try:
            order.stream.folder.mkdir(parents=True)
            attempt = self._workers.submit(_make, order.stream.folder, order.path, order.write, self.cap)
        except Exception as error:
            attempt = Future()
            attempt.set_exception(_no_room(self.folder, error) if isinstance(error, OSError) else error)
        order.attempt = attempt
        attempt.add_done_callback(partial(self._ended, order))

    def _set_aside(self, order: FilmOrder) -> None:
        # Only a film that streams notices, and stops; any other is left to finish.
        if order.attempt is not None and not order.set_aside:
            order.set_aside = True
            if not order.attempt.cancel():
                order.set_aside = order.stream.size() > 0
                if order.set_aside:
                    order.stream.remove()

    def _ended(self, order: FilmOrder, attempt: Future[Film]) -> None:
        error = CancelledError("Filming was stopped.") if attempt.cancelled() else attempt.exception()
        with self._lock:
            order.attempt = None
            if error is None and order.watched_at < math.inf:
                later = threading.Timer(_STREAM_KEPT_SECONDS, order.stream.remove)
                later.daemon = True
                later.start()
            else:
                order.stream.remove()
            if error is None or not order.set_aside:
                order.write = None
                self._unfinished.remove(order)
                if error is None:
                    order.future.set_result(attempt.result())
                else:
                    order.future.set_exception(error)
            # What was set aside may be awaited by a pin or a download, so it is made when nothing else is.
            if self._unfinished and all(other.attempt is None for other in self._unfinished):
                self._begin(max(self._unfinished, key=lambda other: other.watched_at))


def _make(drafts: Path, path: Path, write: Write, cap: int) -> Film:
    draft = drafts / "film.mp4"
    with watched(patiently=True):
        fps = write(draft)
    try:
        film = keep_film(draft, path, fps)
    except OSError as error:
        raise _no_room(path.parent, error) from error
    trim_films(path.parent, cap)
    return film


def _no_room(folder: Path, error: OSError) -> WorkspaceError:
    return WorkspaceError(f"Films cannot be saved in {folder} ({error.strerror}). Free some space.")


def _film_episode(env: EnvSpec, episode: Episode, earlier: Sequence[Episode], path: Path) -> float:
    from rollscope.engine.replay import film_episode

    return film_episode(env, episode, path, FilmStream(path.parent), earlier)


def _write_in_own_process(env: EnvSpec, write: Write, path: Path) -> float:
    from rollscope.envs.own_process import call_in_own_process

    stream, written = FilmStream(path.parent), 0

    def beat_while_it_grows() -> None:
        nonlocal written
        if written < (written := stream.size()):
            beat()

    return call_in_own_process(env, partial(write, path), on_wait=beat_while_it_grows)


def _import_cameras() -> None:
    from rollscope.engine.replay import import_cameras

    import_cameras()
