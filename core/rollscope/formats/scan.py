"""Walks folders and asks every format what it finds there. Nothing is loaded and nothing runs."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, MutableMapping
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

from rollscope.errors import describe_error
from rollscope.formats.items import FileStamp, Folder, Item
from rollscope.formats.registry import RECOGNISERS

ScanCache = MutableMapping[str, tuple[str, list[Item]]]
"""From a folder's path to the signature of the files around it, and what was found in it."""

DEEPEST = 40
SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
# Anything else in a folder above, such as a job's output in the home folder, must not force a rescan.
_CONSULTED_ABOVE = (".yml", ".yaml", ".json", ".pkl", ".csv", ".npz", ".zip", ".params")
_DIGITS = re.compile(r"\d+")


def scan_paths(paths: Iterable[Path], cache: ScanCache | None = None) -> list[Item]:
    """Everything at or below the absolute `paths`, each once, in natural order within a folder."""
    scanner = _Scanner({} if cache is None else cache)
    return list({item.path: item for path in paths for item in scanner.scan(path)}.values())


def natural_order(text: str) -> str:
    """A sort key under which seed2 comes before seed10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text)


class _Scanner:
    def __init__(self, cache: ScanCache) -> None:
        self._cache = cache
        self._visited: set[tuple[int, int]] = set()
        self._listing = lru_cache(maxsize=None)(_list_folder)
        self._stamp = lru_cache(maxsize=None)(self._stamp_folder)

    def scan(self, path: Path) -> Iterator[Item]:
        if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises where permission is denied.
            yield from self._walk(path, ())
            return
        folder, problems = self._listing(path.parent)
        for item in (*problems, *self._recognise(folder)):
            # A TensorFlow checkpoint is several files, and any of them names it.
            if item.path == str(path) or Path(item.path).with_suffix("") == path.with_suffix("") == path:
                yield item

    def _walk(self, path: Path, above: tuple[tuple[int, int], ...]) -> Iterator[Item]:
        try:
            status = path.stat()
        except OSError as error:
            yield _unreadable(path, error)
            return
        identity = (status.st_dev, status.st_ino)
        if identity in above:
            yield _problem(path, "links back to a folder above it, so it was skipped. Remove the link.")
        elif len(above) > DEEPEST:
            yield _problem(path, f"is more than {DEEPEST} folders deep. Add it as a folder of its own.")
        elif identity not in self._visited:
            self._visited.add(identity)
            folder, problems = self._listing(path)
            yield from problems
            yield from self._recognise(folder)
            # Real folders first, so that a `latest` link does not lend its name to a run.
            for name in sorted(folder.subfolders, key=lambda name: (path / name).is_symlink()):
                yield from self._walk(path / name, (*above, identity))

    def _recognise(self, folder: Folder) -> list[Item]:
        path = folder.path
        near = [self._stamp(place, "") for place in (path, *(path / name for name in folder.subfolders))]
        above = [self._stamp(parent, _CONSULTED_ABOVE) for parent in path.parents[:2]]
        beside = self._stamp_configs_beside(path.parent)
        signature = blake2b(b"".join([*near, *above, beside]), digest_size=16).hexdigest()
        known = self._cache.get(str(path))
        if known is not None and known[0] == signature:
            return known[1]

        found: dict[str, Item] = {}
        for recogniser in RECOGNISERS:
            try:
                for item in recogniser(folder):
                    found.setdefault(item.path, item)
            except Exception as error:
                cause = f"could not be listed in full: {describe_error(error)}. Check its files."
                found.setdefault(str(path), _problem(path, cause))
        items = sorted(found.values(), key=lambda item: natural_order(Path(item.path).name))
        # A problem may go away with no change to the files, as when an extra is installed.
        lasting = not any(item.problem for item in items)
        self._cache[str(path)] = (signature if lasting else "", items)
        return items

    def _stamp_folder(self, path: Path, endings: str | tuple[str, ...]) -> bytes:
        files = self._listing(path)[0].files
        stamps = [f"{name}/{size}/{time}" for name, (size, time) in files.items() if name.endswith(endings)]
        return blake2b(os.fsencode("/".join(sorted(stamps))), digest_size=16).digest()

    def _stamp_configs_beside(self, parent: Path) -> bytes:
        """RL Zoo keeps a run's configs in a subfolder, which is a sibling of `checkpoints/`."""
        folder, _ = self._listing(parent)
        if len(folder.subfolders) > 8:
            return b""
        siblings = (self._listing(parent / name)[0] for name in folder.subfolders)
        return b"".join(
            self._stamp(sibling.path, "") for sibling in siblings if "config.yml" in sibling.files
        )


def _list_folder(path: Path) -> tuple[Folder, list[Item]]:
    files: dict[str, FileStamp] = {}
    subfolders: list[str] = []
    problems: list[Item] = []
    try:
        with os.scandir(path) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
    except OSError as error:
        entries, problems = [], [_unreadable(path, error)]
    for entry in entries:
        try:
            status = entry.stat()
        except OSError as error:
            problems.append(_unreadable(Path(entry.path), error))
            continue
        # Anything else, such as a pipe, would block whoever opened it.
        if stat.S_ISREG(status.st_mode):
            files[entry.name] = FileStamp(status.st_size, status.st_mtime_ns)
        elif stat.S_ISDIR(status.st_mode) and entry.name not in SKIPPED_FOLDERS:
            subfolders.append(entry.name)
    return Folder(path=path, files=files, subfolders=tuple(sorted(subfolders, key=natural_order))), problems


def _unreadable(path: Path, error: OSError) -> Item:
    return _problem(path, f"cannot be read ({error.strerror}). Check its permissions, or where it links to.")


def _problem(path: Path, cause: str) -> Item:
    return Item(path=str(path), kind="unreadable", format="unknown", problem=f"{path} {cause}")
