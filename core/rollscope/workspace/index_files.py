"""The files that the index is rebuilt from, and the rebuilding.

Each row that the user would miss has a JSON file. Episodes are read back from their payloads.
"""

import hashlib
import json
import logging
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from rollscope.errors import WorkspaceError
from rollscope.files import atomic_write
from rollscope.wording import listed
from rollscope.workspace.payloads import ADD_EPISODE, DamagedPayloadError, index_rows, payload_files

FORMAT_VERSION = 1
Table = Literal["settings", "folders", "rollouts", "jobs"]
KEY_COLUMNS: dict[Table, str] = {"settings": "name", "folders": "path", "rollouts": "id", "jobs": "id"}
Key = str | bytes


class RowFiles:
    def __init__(self, root: Path) -> None:
        self._folder = root / "records"

    def write(self, table: Table, row: Mapping[str, Any], order: int) -> None:
        # A path is bytes in the index, since it need not be valid UTF-8.
        plain = {name: os.fsdecode(value) if name == "path" else value for name, value in row.items()}
        with atomic_write(self._path(table, row[KEY_COLUMNS[table]])) as temporary:
            content = {"format": FORMAT_VERSION, "order": order, "row": plain}
            temporary.write_text(json.dumps(content), encoding="utf-8")

    def remove(self, table: Table, key: Key) -> None:
        self._path(table, key).unlink(missing_ok=True)

    def read(self, table: Table) -> tuple[list[dict[str, Any]], list[Path]]:
        """The rows in the order that they were saved, and the files that are damaged."""
        found, damaged = [], []
        for path in (self._folder / table).glob("[!.]*.json"):
            try:
                content = json.loads(path.read_bytes())
                if content["format"] > FORMAT_VERSION:
                    raise newer_workspace(self._folder.parent, content["format"])
                row = {k: os.fsencode(v) if k == "path" else v for k, v in content["row"].items()}
                found.append((int(content["order"]), row))
            except (ValueError, KeyError, TypeError, AttributeError):
                damaged.append(path)
        return [row for _, row in sorted(found, key=lambda pair: pair[0])], damaged

    def _path(self, table: Table, key: Key) -> Path:
        return self._folder / table / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:24]}.json"


def newer_workspace(root: Path, version: int) -> WorkspaceError:
    return WorkspaceError(
        f"{root} was written by a newer Rollscope (format {version}; this one reads {FORMAT_VERSION}). "
        "Upgrade Rollscope, or set ROLLSCOPE_HOME to another folder."
    )


_SCHEMA = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE folders (path BLOB PRIMARY KEY, added REAL NOT NULL);
CREATE TABLE scans (folder BLOB PRIMARY KEY, signature TEXT NOT NULL, items TEXT NOT NULL);
CREATE TABLE episodes (
    key TEXT NOT NULL, seed INTEGER NOT NULL, true_return REAL NOT NULL, length INTEGER NOT NULL,
    capped INTEGER NOT NULL, success INTEGER, filmed_live INTEGER NOT NULL, fingerprint TEXT NOT NULL,
    payload TEXT NOT NULL, PRIMARY KEY (key, seed)
) WITHOUT ROWID;
CREATE TABLE rollouts (id TEXT PRIMARY KEY, created REAL NOT NULL, record TEXT NOT NULL, error TEXT);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, title TEXT NOT NULL, request TEXT NOT NULL,
    state TEXT NOT NULL, owner TEXT NOT NULL, created REAL NOT NULL, finished REAL,
    done INTEGER NOT NULL DEFAULT 0, total INTEGER NOT NULL DEFAULT 0, seconds_left REAL,
    result TEXT, error TEXT
);
PRAGMA user_version = {FORMAT_VERSION};
"""


def build_index(index: Path) -> None:
    """The caller holds the lock. A kill at any moment leaves either a whole index or none."""
    # The old one goes first, so that other processes stop writing to it before the files are listed.
    if index.exists():
        index.replace(index.with_suffix(".damaged"))
    draft = index.with_suffix(".draft")
    for stale in (f"{path}{ending}" for path in (index, draft) for ending in ("", "-wal", "-shm")):
        Path(stale).unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;" + _SCHEMA)
        damaged = [*_restore_rows(connection, index.parent), *_restore_episodes(connection, index.parent)]
        connection.commit()
        restored = connection.total_changes
        connection.execute("PRAGMA journal_mode = WAL")
    draft.replace(index)
    if restored or damaged:
        left_out = f" These are damaged too, and were left out: {listed(map(str, damaged), most=6)}"
        logging.getLogger("rollscope").warning(
            "rollscope: %s was missing or damaged, and has been rebuilt from the files beside it.%s",
            index,
            left_out if damaged else "",
        )


def _restore_rows(connection: sqlite3.Connection, root: Path) -> Iterator[Path]:
    """Yields the damaged files."""
    for table in KEY_COLUMNS:
        rows, damaged = RowFiles(root).read(table)
        columns = [column[1] for column in connection.execute(f"PRAGMA table_info({table})")]
        connection.executemany(
            f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(columns))})",
            ([row.get(column) for column in columns] for row in rows),
        )
        yield from damaged


def _restore_episodes(connection: sqlite3.Connection, root: Path) -> Iterator[Path]:
    """Yields the damaged files."""
    for folder in sorted((root / "episodes").glob("*/")):
        for path in payload_files(folder):
            try:
                connection.executemany(ADD_EPISODE, index_rows(path))
            except DamagedPayloadError:
                yield path
