"""Finds the runs and tables of results under some paths, and reads each again only when it changes."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from rollscope.errors import FormatError
from rollscope.formats.logs import seed_scores
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.run_files import log_format, log_formats, owning_run
from rollscope.formats.logs.run_folder import read_run_folder
from rollscope.formats.logs.score_columns import holds_scores
from rollscope.formats.logs.series import Reading
from rollscope.formats.logs.table_files import load_frame, may_be_table, table_columns
from rollscope.formats.scan import SKIPPED_FOLDERS, natural_order

Stamp = tuple[str, int, int, int]
"""A file's name, size, and times of change."""
_CHECKPOINT_SUFFIXES = (".zip", ".pt", ".pth", ".safetensors")
_KEPT_POINTS = 30_000_000


class _Listing(NamedTuple):
    folder: str
    files: tuple[Stamp, ...]
    subfolders: tuple[str, ...]
    links: tuple[str, ...]
    denied: bool


class Source(NamedTuple):
    """Equal sources have equal content, so a source is the key to everything computed from it."""

    path: str
    kind: Literal["run", "table", "seed_scores", "denied"]
    files: tuple[Stamp, ...]


@dataclass(frozen=True, kw_only=True)
class Found:
    runs: tuple[RunLog, ...] = ()
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    """One message for each file that could not be read at all."""


def find_sources(paths: Iterable[Path]) -> tuple[Source, ...]:
    """Folders are listed, and no log is opened, so this is cheap enough for every redraw."""
    sources: dict[str, Source] = {}
    for path in paths:
        found: Sequence[Source]
        if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises where permission is denied.
            found = _sources_below(str(path))
        elif log_format(path.name):
            run = str(owning_run(path.parent, log_formats([path.name])))
            found = [source for source in _sources_below(run) if source.path == run]
        elif path.suffix in _CHECKPOINT_SUFFIXES:
            found = ()
        else:
            kind: Literal["seed_scores", "table"] = "seed_scores" if path.suffix == ".pkl" else "table"
            beside = _list_folder(str(path.parent), hidden=True).files
            found = [Source(str(path), kind, tuple(each for each in beside if each[0].startswith(path.stem)))]
        sources |= {source.path: source for source in found}
    return tuple(sources.values())


def _list_folder(folder: str, *, hidden: bool = False) -> _Listing:
    files, subfolders, links = list[Stamp](), list[str](), list[str]()
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if (name[0] == "." and not hidden) or name in SKIPPED_FOLDERS:
                    continue
                if entry.is_file():
                    status = entry.stat()
                    files.append((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
                elif entry.is_dir():
                    (links if entry.is_symlink() else subfolders).append(entry.path)
    except PermissionError:
        return _Listing(folder, (), (), (), denied=True)
    except OSError:
        pass  # A job may remove a file while it is being listed. The next listing sees the rest.
    files.sort()
    return _Listing(folder, tuple(files), tuple(subfolders), tuple(links), False)


def _walk(root: str) -> Iterator[_Listing]:
    """Links come last and never lead back, so that a `latest` link does not repeat or rename a run."""
    starts, walked = [root], list[Path]()
    for start in starts:
        real = Path(start).resolve()
        if any(real.is_relative_to(other) or other.is_relative_to(real) for other in walked):
            continue
        walked.append(real)
        pending = [start]
        while pending:
            yield (listing := _list_folder(pending.pop()))
            pending += listing.subfolders
            starts += sorted(listing.links)


def _sources_below(root: str) -> tuple[Source, ...]:
    return _sources_in(root, tuple(_walk(root)))


@lru_cache(maxsize=8)
def _sources_in(root: str, listings: tuple[_Listing, ...]) -> tuple[Source, ...]:
    in_order = sorted(listings, key=lambda listing: natural_order(listing.folder))
    files = {listing.folder: listing.files for listing in in_order}
    subfolders = {listing.folder: sorted(listing.subfolders) for listing in in_order}
    members: dict[str, list[str]] = defaultdict(list)
    for folder, stamps in files.items():
        if formats := log_formats(stamp[0] for stamp in stamps):
            run = str(owning_run(Path(folder), formats))
            members[run if run in files else root].append(folder)
    owned = {folder for folders in members.values() for folder in folders}
    sources = [Source(listing.folder, "denied", ()) for listing in in_order if listing.denied]
    for run, folders in members.items():
        # RL Zoo keeps a run's configs one folder down.
        places = dict.fromkeys(
            [run, *folders, *(folder for folder in subfolders[run] if folder not in owned)]
        )
        sources.append(
            Source(
                run, "run", tuple(stamp for place in places for stamp in _within(run, place, files[place]))
            )
        )
    storages = {Path(run).parent.parent for run in members}
    for folder, stamps in files.items():
        for stamp in stamps:
            name, path = stamp[0], folder + os.sep + stamp[0]
            # alfred's summaries repeat the runs beside them, perhaps under an older metric.
            if name.endswith(seed_scores.SUFFIX) and Path(folder).parent not in storages:
                sources.append(Source(path, "seed_scores", stamps))
            elif may_be_table(name) and _is_table(path, stamp):
                sources.append(Source(path, "table", (stamp,)))
    return tuple(sources)


def _within(run: str, folder: str, files: Sequence[Stamp]) -> Sequence[Stamp]:
    if folder == run:
        return files
    prefix = folder[len(run) :].replace(os.sep, "/").lstrip("/")
    return [(f"{prefix}/{name}", size, modified, changed) for name, size, modified, changed in files]


@lru_cache(maxsize=16384)
def _is_table(path: str, _stamp: Stamp) -> bool:
    return holds_scores(table_columns(Path(path)))


class SourceCache:
    """Keeps the latest reading of each source, and forgets the least recently used beyond a budget."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Source, Found, int]] = {}
        self._points = 0
        self._lock = threading.Lock()

    def read(self, source: Source) -> Found:
        with self._lock:
            known = self._kept.pop(source.path, None)
            self._points -= known[2] if known else 0
            if known is None or known[0] != source:
                found = _read(source)
                points = sum(
                    {
                        id(each): len(each.values) for run in found.runs for each in run.series.values()
                    }.values()
                )
                known = (source, found, points)
            while self._kept and self._points + known[2] > _KEPT_POINTS:
                self._points -= self._kept.pop(next(iter(self._kept)))[2]
            self._kept[source.path] = known
            self._points += known[2]
            return known[1]

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
            self._points = 0


def _read(source: Source) -> Found:
    path = Path(source.path)
    if source.kind == "denied":
        return Found(
            problems=(f"{path} cannot be listed, so any runs in it are missing. Check its permissions.",)
        )
    try:
        if source.kind == "run":
            run, problems = read_run_folder(path, {name: modified for name, _, modified, _ in source.files})
            return Found(runs=(run,), problems=tuple(problems))
        if source.kind == "seed_scores":
            return Found(runs=tuple(seed_scores.read_seed_scores(path)))
        from rollscope.formats.logs.score_tables import runs_from_frame

        if not any(stamp[0] == path.name for stamp in source.files):
            raise FormatError(f"{path} is not an ordinary file. Give a table, a log or a folder of runs.")
        reading = Reading()
        runs = runs_from_frame(load_frame(path, reading), source.path, reading)
        return Found(runs=tuple(runs), notes=tuple(reading.notes))
    except FormatError as error:
        return Found(problems=(str(error),))
