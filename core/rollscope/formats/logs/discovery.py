"""Finds the runs and tables of results under some paths, and reads each again only when it changes."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from rollscope.errors import FormatError
from rollscope.formats.items import Folder
from rollscope.formats.logs.log_formats import (
    SEED_SCORES,
    SummaryFormat,
    TableFormat,
    file_format,
    given_format,
    logs_among,
)
from rollscope.formats.logs.readers import seed_scores
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.run_files import owning_run
from rollscope.formats.logs.run_folder import read_run_folder
from rollscope.formats.logs.series import ParsedLog
from rollscope.formats.walk import natural_order, walk
from rollscope.naming_options import NamingOptions

if TYPE_CHECKING:
    import pandas as pd

Stamp = tuple[str, int, int, int]
"""A file's name, size, and times of change."""
_CHECKPOINT_SUFFIXES = (".zip", ".pt", ".pth", ".safetensors")
_KEPT_POINTS = 30_000_000


class _Listing(NamedTuple):
    folder: str
    files: tuple[Stamp, ...]
    subfolders: tuple[str, ...]
    denied: bool


class Source(NamedTuple):
    """Equal sources have equal content, so a source is the key to everything computed from it."""

    path: str
    kind: Literal["run", "file", "denied"]
    files: tuple[Stamp, ...]

    def log_sizes(self) -> dict[Path, int]:
        """The bytes of each log or table, without the configs and checkpoints beside it."""
        path, sizes = Path(self.path), {name: size for name, size, *_ in self.files}
        if self.kind == "run":
            return {path / name: sizes[name] for name in logs_among(path, sizes)}
        return {path: sizes[path.name]} if path.name in sizes else {}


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
        elif logs := logs_among(path.parent, [path.name]):
            run = str(owning_run(path.parent, logs))
            found = [source for source in _sources_below(run) if source.path == run]
        elif path.suffix.lower() in _CHECKPOINT_SUFFIXES:
            found = ()
        else:
            own = [each for each in (path, seed_scores.info_path(path)) if os.path.isfile(each)]  # noqa: PTH113
            stamps = (
                (each.name, (it := each.stat()).st_size, it.st_mtime_ns, it.st_ctime_ns) for each in own
            )
            found = [Source(str(path), "file", tuple(stamps))]
        sources |= {source.path: source for source in found}
    return tuple(sources.values())


def _listing(folder: Folder) -> _Listing:
    place = str(folder.path)
    files = tuple(sorted((name, *stamp) for name, stamp in folder.files.items()))
    inner = tuple(place + os.sep + name for name in folder.subfolders if name not in folder.links)
    return _Listing(
        place, files, inner, denied=folder.path in folder.problems and not folder.path.is_symlink()
    )


def _sources_below(root: str) -> tuple[Source, ...]:
    return _sources_in(root, tuple(map(_listing, walk([Path(root)]))))


@lru_cache(maxsize=8)
def _sources_in(root: str, listings: tuple[_Listing, ...]) -> tuple[Source, ...]:
    in_order = sorted(listings, key=lambda listing: natural_order(listing.folder))
    files = {listing.folder: listing.files for listing in in_order}
    subfolders = {listing.folder: sorted(listing.subfolders) for listing in in_order}
    members: dict[str, list[str]] = defaultdict(list)
    for folder, stamps in files.items():
        if logs := logs_among(Path(folder), (stamp[0] for stamp in stamps)):
            run = str(owning_run(Path(folder), logs))
            members[run if run in files else root].append(folder)
    owned = {folder for folders in members.values() for folder in folders}
    sources = [Source(listing.folder, "denied", ()) for listing in in_order if listing.denied]
    for run, folders in members.items():
        # RL Zoo keeps a run's configs one folder down, and MLflow its metrics at any depth.
        places = dict.fromkeys(
            [
                run,
                *folders,
                *(folder for folder in subfolders[run] if folder not in owned and folder in files),
                *_below(f"{run}{os.sep}metrics", subfolders),
            ]
        )
        sources.append(
            Source(
                run, "run", tuple(stamp for place in places for stamp in _within(run, place, files[place]))
            )
        )
    within_runs = owned | {*members, *(folder for run in members for folder in subfolders[run])}
    storages = {Path(run).parent.parent for run in members}
    for folder, stamps in files.items():
        parent = Path(folder)
        for stamp in stamps:
            kind, path = file_format(parent, stamp[0]), folder + os.sep + stamp[0]
            # alfred's summaries repeat the runs beside them, perhaps under an older metric.
            if isinstance(kind, SummaryFormat) and (kind is not SEED_SCORES or parent.parent not in storages):
                sources.append(Source(path, "file", stamps))
            elif isinstance(kind, TableFormat) and _holds_results(kind, path, stamp, folder in within_runs):
                sources.append(Source(path, "file", (stamp,)))
    return tuple(sources)


def _below(folder: str, subfolders: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for inner in subfolders.get(folder, ()):
        if inner in subfolders:
            yield inner
            yield from _below(inner, subfolders)


def _within(run: str, folder: str, files: Sequence[Stamp]) -> Sequence[Stamp]:
    if folder == run:
        return files
    prefix = folder[len(run) :].replace(os.sep, "/").lstrip("/")
    return [(f"{prefix}/{name}", size, modified, changed) for name, size, modified, changed in files]


@lru_cache(maxsize=16384)
def _holds_results(kind: TableFormat, path: str, _stamp: Stamp, in_run: bool) -> bool:
    return kind.holds_results(Path(path), in_run=in_run)


class SourceCache:
    """Keeps the latest reading of each source, and forgets the least recently used beyond a budget."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[tuple[Source, NamingOptions | None], Found, int]] = {}
        self._points = 0
        self._lock = threading.Lock()

    def read(self, source: Source, naming: NamingOptions) -> Found:
        key = (source, naming if source.kind == "file" else None)
        with self._lock:
            known = self._kept.pop(source.path, None)
            self._points -= known[2] if known else 0
            if known is None or known[0] != key:
                found = _read(source, naming)
                points = sum(
                    {
                        id(each): len(each.values) for run in found.runs for each in run.series.values()
                    }.values()
                )
                known = (key, found, points)
            while self._kept and self._points + known[2] > _KEPT_POINTS:
                self._points -= self._kept.pop(next(iter(self._kept)))[2]
            self._kept[source.path] = known
            self._points += known[2]
            return known[1]

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
            self._points = 0


def read_frame(frame: "pd.DataFrame", name: str, naming: NamingOptions, parsed: ParsedLog) -> Found:
    from rollscope.formats.logs.frames.runs import runs_from_frame

    runs = runs_from_frame(frame, name, parsed, naming)
    return Found(runs=tuple(runs), notes=tuple(parsed.notes))


def _read(source: Source, naming: NamingOptions) -> Found:
    path = Path(source.path)
    if source.kind == "denied":
        return Found(
            problems=(f"{path} cannot be listed, so any runs in it are missing. Check its permissions.",)
        )
    try:
        if source.kind == "run":
            run, problems = read_run_folder(path, {name: modified for name, _, modified, _ in source.files})
            return Found(runs=(run,), problems=tuple(problems))
        if not any(stamp[0] == path.name for stamp in source.files):
            raise FormatError(f"{path} is not an ordinary file. Give a table, a log or a folder of runs.")
        if isinstance(kind := given_format(path), SummaryFormat):
            return Found(runs=tuple(kind.read(path)))
        parsed = ParsedLog()
        return read_frame(kind.frame(path, parsed), source.path, naming, parsed)
    except FormatError as error:
        return Found(problems=(str(error),))
