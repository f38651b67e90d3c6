"""Asks every format what it finds in each folder. Nothing is loaded and nothing runs."""

import os
from collections.abc import Iterable, Iterator, MutableMapping
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

from rollscope.errors import describe_error
from rollscope.formats import demonstrations, hierarchy_runs, reward_files
from rollscope.formats.checkpoints.recognise import recognise_checkpoints
from rollscope.formats.items import Folder, Item, Recogniser
from rollscope.formats.logs.listing import recognise_runs, recognise_score_files
from rollscope.formats.walk import list_folder, natural_order, stamp_tree, walk

# The first to list a file keeps it, so the particular come before the general.
RECOGNISERS: tuple[Recogniser, ...] = (
    *hierarchy_runs.RECOGNISERS,
    *reward_files.RECOGNISERS,
    *demonstrations.RECOGNISERS,
    recognise_checkpoints,
    recognise_runs,
    recognise_score_files,
)

ScanCache = MutableMapping[str, tuple[str, list[Item]]]
"""From a folder's path to the signature of the files around it, and what was found in it."""

# Anything else in a folder above, such as a job's output in the home folder, must not force a rescan.
_CONSULTED_ABOVE = (".yml", ".yaml", ".json", ".pkl", ".csv", ".npz", ".zip", ".params")


def scan_paths(paths: Iterable[Path], cache: ScanCache | None = None) -> list[Item]:
    """Everything at or below the absolute `paths`, each once, in natural order within a folder."""
    scanner = _Scanner({} if cache is None else cache)
    return list({item.path: item for item in scanner.scan(list(paths))}.values())


def stamp_folders(folders: Iterable[Path]) -> list[object] | None:
    """The same for as long as no file changes that a scan of these would read. None if that is unknown."""
    scanner, stamps = _Scanner({}), list[object]()
    for folder in folders:
        if (below := stamp_tree(folder)) is None:
            return None
        stamps += [below, scanner.stamps_above(folder)]
    return stamps


class _Scanner:
    def __init__(self, cache: ScanCache) -> None:
        self._cache = cache
        self._listing = lru_cache(maxsize=None)(list_folder)
        self._stamp = lru_cache(maxsize=None)(self._stamp_folder)
        self._items_in = lru_cache(maxsize=None)(lambda path: self._items(self._listing(path)))

    def scan(self, paths: list[Path]) -> Iterator[Item]:
        for path in paths:
            if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises where permission is denied.
                for folder in walk([path], listing=self._listing):
                    yield from self._items(folder)
                continue
            for item in self._items_in(path.parent):
                # A TensorFlow checkpoint is several files, and any of them names it.
                if item.path == str(path) or Path(item.path).with_suffix("") == path.with_suffix("") == path:
                    yield item

    def stamps_above(self, path: Path) -> list[bytes]:
        above = [self._stamp(parent, _CONSULTED_ABOVE) for parent in path.parents[:2]]
        return [*above, self._stamp_configs_beside(path.parent)]

    def _items(self, folder: Folder) -> list[Item]:
        problems = [_problem(path, message) for path, message in folder.problems.items()]
        return problems if folder.path in folder.problems else [*problems, *self._recognise(folder)]

    def _recognise(self, folder: Folder) -> list[Item]:
        path = folder.path
        near = [self._stamp(place, "") for place in (path, *(path / name for name in folder.subfolders))]
        signature = blake2b(b"".join([*near, *self.stamps_above(path)]), digest_size=16).hexdigest()
        known = self._cache.get(str(path))
        if known is not None and known[0] == signature:
            return known[1]

        found: dict[str, Item] = {}
        for recogniser in RECOGNISERS:
            try:
                for item in recogniser(folder):
                    found.setdefault(item.path, item)
            except Exception as error:
                cause = f"{path} could not be listed in full: {describe_error(error)}. Check its files."
                found.setdefault(str(path), _problem(path, cause))
        items = sorted(found.values(), key=lambda item: natural_order(Path(item.path).name))
        # A problem may go away with no change to the files, as when an extra is installed.
        lasting = not any(item.problem for item in items)
        self._cache[str(path)] = (signature if lasting else "", items)
        return items

    def _stamp_folder(self, path: Path, endings: str | tuple[str, ...]) -> bytes:
        files = self._listing(path).files
        stamps = [
            f"{name}/{size}/{time}" for name, (size, time, _) in files.items() if name.endswith(endings)
        ]
        return blake2b(os.fsencode("/".join(sorted(stamps))), digest_size=16).digest()

    def _stamp_configs_beside(self, parent: Path) -> bytes:
        """RL Zoo keeps a run's configs in a subfolder, which is a sibling of `checkpoints/`."""
        folder = self._listing(parent)
        if len(folder.subfolders) > 8:
            return b""
        siblings = (self._listing(parent / name) for name in folder.subfolders)
        return b"".join(
            self._stamp(sibling.path, "") for sibling in siblings if "config.yml" in sibling.files
        )


def _problem(path: Path, message: str) -> Item:
    return Item(path=str(path), kind="unreadable", format="unknown", problem=message)
