"""The user's folders and what is in them. The folders themselves are only ever read."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path

from rollscope import formats
from rollscope.errors import WorkspaceError
from rollscope.formats.items import Item
from rollscope.specs import digest
from rollscope.workspace.access import require_writable
from rollscope.workspace.database import Database

_FIELDS = [field.name for field in fields(Item)]
_as_row = attrgetter(*_FIELDS)


class Catalog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._last: tuple[object, list[Item]] = (None, [])

    def folders(self) -> list[Path]:
        """Most recently added first."""
        rows = self._database.query("SELECT path FROM folders ORDER BY added DESC")
        return [Path(os.fsdecode(row["path"])) for row in rows]

    def add_folder(self, path: Path) -> None:
        require_writable("add a folder")
        self._database.put("folders", [(os.fsencode(path), time.time())])

    def remove_folder(self, path: Path) -> None:
        require_writable("remove a folder")
        self._database.remove("folders", [os.fsencode(path)])

    def scan(self, paths: Sequence[Path]) -> list[Item]:
        """List the paths afresh, opening files only in folders where something has changed."""
        from rollscope.formats.scan import stamp_folders

        if (stamps := stamp_folders(paths)) is None:
            return self._scan(paths)
        state, items = self._last
        if state == (list(paths), stamps):
            # A problem may go away with no change to the files, as when an extra is installed.
            troubled = [item for item in items if item.problem]
            again = {item.path: item for item in self._scan([Path(item.path) for item in troubled])}
            if all(again.get(item.path) == item for item in troubled):
                return list(items)
        self._last = ((list(paths), stamps), items := self._scan(paths))
        return list(items)

    def _scan(self, paths: Sequence[Path]) -> list[Item]:
        from rollscope.formats.scan import scan_paths

        known: dict[str, tuple[str, list[Item]]] = {}
        for path in paths:
            known |= self._known_below(path if os.path.isdir(path) else path.parent)  # noqa: PTH112
        cached = dict(known)
        items = scan_paths(paths, cached)
        changed = [
            (os.fsencode(folder), _reader_version() + entry[0], json.dumps(list(map(_as_row, entry[1]))))
            for folder, entry in cached.items()
            if entry is not known.get(folder)
        ]
        if changed:
            with suppress(WorkspaceError):  # On a full disk, a scan is only slower the next time.
                self._database.write_many("INSERT OR REPLACE INTO scans VALUES (?, ?, ?)", changed)
        return items

    def _known_below(self, path: Path) -> dict[str, tuple[str, list[Item]]]:
        prefix = os.fsencode(path)
        rows = self._database.query(
            "SELECT * FROM scans WHERE folder >= ? AND folder < ?", prefix, prefix + b"\xff"
        )
        version = _reader_version()
        return {
            os.fsdecode(folder): (signature.removeprefix(version), _decoded(items))
            for folder, signature, items in rows
            if signature.startswith(version)
        }


@lru_cache(maxsize=20_000)  # The dashboard scans the same folders again and again.
def _decoded(items: str) -> list[Item]:
    return [Item(**dict(zip(_FIELDS, row, strict=True))) for row in json.loads(items)]


@cache
def _reader_version() -> str:
    """Changes with the recognisers' code, so that an upgrade never shows what the old ones saw."""
    sources = sorted(Path(formats.__file__).parent.rglob("*.py"))
    return digest([(source.name, source.stat().st_mtime_ns) for source in sources])
