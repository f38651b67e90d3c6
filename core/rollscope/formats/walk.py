"""The one folder walker. Whatever looks for a user's files goes through it, and so finds the same ones."""

import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rollscope.formats.items import FileStamp, Folder

DEEPEST = 40
SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_DIGITS = re.compile(r"\d+")


def natural_order(text: str) -> str:
    """A sort key under which seed2 comes before seed10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text)


class Names(NamedTuple):
    files: Sequence[str]
    subfolders: Sequence[str]


def list_names(path: Path) -> Names:
    """`list_folder` without its `stat` of each file, for whatever runs once for every checkpoint of a run.

    The names are sorted, and there are none if the folder cannot be listed.
    """
    try:
        is_folder = {entry.name: entry.is_dir() for entry in _visible(path)}
    except OSError:
        # One link that cannot be followed must not hide the files beside it.
        folder = list_folder(path)
        return Names(sorted(folder.files), sorted(folder.subfolders))
    subfolders = (name for name in is_folder if is_folder[name] and name not in SKIPPED_FOLDERS)
    return Names(sorted(name for name in is_folder if not is_folder[name]), sorted(subfolders))


def list_folder(path: Path) -> Folder:
    files, subfolders, links, problems = {}, [], set(), {}
    try:
        entries = _visible(path)
    except OSError as error:
        return Folder(path=path, problems={path: _unreadable(path, error)})
    for entry in entries:
        try:
            status = entry.stat()
        except OSError as error:
            # A job may remove a file while it is being listed.
            if os.path.lexists(entry.path):
                problems[Path(entry.path)] = _unreadable(Path(entry.path), error)
            continue
        # Anything else, such as a pipe, would block whoever opened it.
        if stat.S_ISREG(status.st_mode):
            files[entry.name] = FileStamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        elif stat.S_ISDIR(status.st_mode) and entry.name not in SKIPPED_FOLDERS:
            subfolders.append(entry.name)
            if entry.is_symlink():
                links.add(entry.name)
    ordered = tuple(sorted(subfolders, key=natural_order))
    return Folder(path=path, files=files, subfolders=ordered, links=frozenset(links), problems=problems)


def walk(
    roots: Iterable[Path],
    *,
    is_leaf: Callable[[Folder], bool] | None = None,
    listing: Callable[[Path], Folder] = list_folder,
) -> Iterator[Folder]:
    """Each folder at or below the roots, once, parents first and in natural order.

    Links are followed last, so that a `latest` link neither repeats a run nor lends it its name.

    Args:
        is_leaf: says which folders not to look inside.
        listing: `list_folder`, or a cached form of it.
    """
    seen: set[str] = set()
    starts = deque((root, 0) for root in roots)
    while starts:
        start, depth = starts.popleft()
        real = os.path.realpath(start)
        if depth and start.parent.resolve().is_relative_to(real):
            yield _skipped(start, "links back to a folder above it, so it was skipped. Remove the link.")
            continue
        pending = [(start, real, depth)]
        while pending:
            path, real, depth = pending.pop()
            if real in seen:
                continue
            seen.add(real)
            if depth > DEEPEST:
                yield _skipped(path, f"is more than {DEEPEST} folders deep. Add it as a folder of its own.")
                continue
            yield (folder := listing(path))
            if is_leaf is None or not is_leaf(folder):
                starts += [(path / name, depth + 1) for name in folder.subfolders if name in folder.links]
                inner = [name for name in reversed(folder.subfolders) if name not in folder.links]
                pending += [(path / name, f"{real}{os.sep}{name}", depth + 1) for name in inner]


def stamp_tree(root: Path) -> int | None:
    """Changes with anything that `walk` would list, at little more than the cost of the system's own calls.

    None if part of it cannot be read.
    """
    stamps: list[int] = []
    pending, followed = [str(root)], set[str]()
    try:
        while pending:
            for entry in _visible(folder := pending.pop()):
                if not entry.is_dir():
                    status = entry.stat()
                    stamps.append(hash((entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)))
                elif entry.name not in SKIPPED_FOLDERS:
                    real = os.path.realpath(entry.path) if entry.is_symlink() else ""
                    stamps.append(hash((entry.path, real)))
                    if not real:
                        pending.append(entry.path)
                    elif real not in followed and not Path(folder).resolve().is_relative_to(real):
                        followed.add(real)
                        pending.append(entry.path)
    except OSError:
        return None
    return hash(tuple(stamps))


def _visible(path: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(path) as listing:
        return [entry for entry in listing if not entry.name.startswith(".")]


def _skipped(path: Path, cause: str) -> Folder:
    return Folder(path=path, problems={path: f"{path} {cause}"})


def _unreadable(path: Path, error: OSError) -> str:
    return f"{path} cannot be read ({error.strerror}). Check its permissions, or where it links to."
