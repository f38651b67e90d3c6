"""Finds the runs and tables of results under some paths, and reads each again only when it changes."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from rollscope.errors import FormatError
from rollscope.formats.logs import seed_scores
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.run_files import log_format, log_formats, owning_run
from rollscope.formats.logs.run_folder import read_run_folder
from rollscope.formats.logs.score_columns import holds_scores
from rollscope.formats.logs.series import Reading
from rollscope.formats.logs.table_files import load_frame, may_be_table, table_columns

Stamp = tuple[str, int, int, int]
"""A file's name, size, and times of change."""

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_KEPT_POINTS = 30_000_000


@dataclass(frozen=True)
class Source:
    """Equal sources have equal content, so a source is the key to everything computed from it."""

    path: str
    kind: Literal["run", "table", "seed_scores"]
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
        if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises where permission is denied.
            found = _sources_below(str(path))
        elif log_format(path.name):
            run = str(owning_run(path.parent, log_formats([path.name])))
            found = [source for source in _sources_below(run) if source.path == run]
        else:
            kind: Literal["seed_scores", "table"] = "seed_scores" if path.suffix == ".pkl" else "table"
            beside = _list_folder(str(path.parent), hidden=True)[0]
            found = [Source(str(path), kind, tuple(each for each in beside if each[0].startswith(path.stem)))]
        sources |= {source.path: source for source in found}
    return tuple(sources.values())


def _list_folder(folder: str, *, hidden: bool = False) -> tuple[list[Stamp], list[str]]:
    files, subfolders = [], []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if (entry.name[0] == "." and not hidden) or entry.name in _SKIPPED_FOLDERS:
                    continue
                if entry.is_file():
                    status = entry.stat()
                    files.append((entry.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
                elif entry.is_dir():
                    # Real folders first, so that a `latest` link does not lend its name to a run.
                    subfolders.append((entry.is_symlink(), entry.path))
    except OSError:
        pass  # A job may remove a file while it is being listed. The next listing sees the rest.
    return sorted(files), [path for _, path in sorted(subfolders)]


def _walk(root: str) -> Iterator[tuple[str, list[Stamp], list[str]]]:
    pending, seen = [root], set()
    while pending:
        folder = pending.pop()
        try:
            status = os.stat(folder)  # noqa: PTH116  Path objects would double the cost of a walk.
        except OSError:
            continue
        if (status.st_dev, status.st_ino) not in seen:
            seen.add((status.st_dev, status.st_ino))
            files, subfolders = _list_folder(folder)
            yield folder, files, subfolders
            pending += reversed(subfolders)


def _sources_below(root: str) -> list[Source]:
    listing = {folder: (files, subfolders) for folder, files, subfolders in _walk(root)}
    members: dict[str, list[str]] = defaultdict(list)
    for folder, (files, _) in listing.items():
        if formats := log_formats(stamp[0] for stamp in files):
            run = str(owning_run(Path(folder), formats))
            members[run if run in listing else root].append(folder)
    owned = {folder for folders in members.values() for folder in folders}
    sources = []
    for run, folders in members.items():
        # RL Zoo keeps a run's configs one folder down.
        quiet = [folder for folder in listing[run][1] if folder in listing and folder not in owned]
        places = dict.fromkeys([run, *folders, *quiet])
        stamps = tuple(stamp for place in places for stamp in _within(run, place, listing[place][0]))
        sources.append(Source(run, "run", stamps))
    storages = {os.path.dirname(os.path.dirname(run)) for run in members}  # noqa: PTH120
    for folder, (files, _) in listing.items():
        for stamp in files:
            name, path = stamp[0], folder + os.sep + stamp[0]
            # alfred's summaries repeat the runs beside them, perhaps under an older metric.
            if name.endswith(seed_scores.SUFFIX) and str(Path(folder).parent) not in storages:
                sources.append(Source(path, "seed_scores", tuple(files)))
            elif may_be_table(name) and _is_table(path, stamp):
                sources.append(Source(path, "table", (stamp,)))
    return sources


def _within(run: str, folder: str, files: list[Stamp]) -> list[Stamp]:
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
