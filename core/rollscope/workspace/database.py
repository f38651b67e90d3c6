"""The workspace's SQLite index. All that it holds is also in files, so a damaged one is simply rebuilt.

Each row that the user would miss has a JSON file. Episodes are read back from their payloads.
"""

import hashlib
import json
import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, TypeVar

from rollscope.errors import WorkspaceError
from rollscope.files import atomic_write
from rollscope.wording import listed
from rollscope.workspace.payloads import ADD_EPISODE, DamagedPayloadError, index_rows, payload_files

FORMAT_VERSION = 2
Table = Literal["settings", "folders", "rollouts", "jobs"]
KEY_COLUMNS: dict[Table, str] = {"settings": "name", "folders": "path", "rollouts": "id", "jobs": "id"}
Key = str | bytes
_SCHEMA = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE folders (path BLOB PRIMARY KEY, added REAL NOT NULL);
CREATE TABLE scans (folder BLOB PRIMARY KEY, signature TEXT NOT NULL, items TEXT NOT NULL);
CREATE TABLE episodes (
    key TEXT NOT NULL, seed INTEGER NOT NULL, true_return REAL NOT NULL, length INTEGER NOT NULL,
    capped INTEGER NOT NULL, success INTEGER, filmed_live INTEGER NOT NULL, fingerprint TEXT NOT NULL,
    payload TEXT NOT NULL, info TEXT, PRIMARY KEY (key, seed)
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
T = TypeVar("T")
_LOCK_TIMEOUT_SECONDS = 30
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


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
        values = ([row.get(column) for column in columns] for row in rows)
        connection.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({_marks(columns)})", values)
        yield from damaged


def _restore_episodes(connection: sqlite3.Connection, root: Path) -> Iterator[Path]:
    """Yields the damaged files."""
    for folder in sorted((root / "episodes").glob("*/")):
        for path in payload_files(folder):
            try:
                connection.executemany(ADD_EPISODE, index_rows(path))
            except DamagedPayloadError:
                yield path


class Database:
    """One connection per process, shared by its threads. Other processes share the file through WAL.

    Change the tables of `KEY_COLUMNS` with `put`, `update` and `remove`, which keep each row's file too.
    """

    def __init__(self, path: Path) -> None:
        self.root = path.parent
        self._path = path
        self._files = RowFiles(self.root)
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._opened: int | None = None
        self._use(lambda _: None)

    def query(self, statement: str, *parameters: Any) -> list[sqlite3.Row]:
        return self._use(lambda connection: connection.execute(statement, parameters).fetchall())

    def write_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """All of the rows or none."""
        self._change(lambda connection: connection.executemany(statement, rows))

    def put(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        """Insert or replace whole rows. The key is the first value of each."""

        def change(connection: sqlite3.Connection) -> None:
            for row in rows:
                connection.execute(f"INSERT OR REPLACE INTO {table} VALUES ({_marks(row)})", row)
                self._write_row_file(connection, table, row[0])

        self._change(change)

    def update(self, table: Table, key: Key, values: Mapping[str, Any], only_if: str = "1") -> None:
        def change(connection: sqlite3.Connection) -> None:
            columns = ", ".join(f"{name} = ?" for name in values)
            statement = f"UPDATE {table} SET {columns} WHERE {KEY_COLUMNS[table]} = ? AND {only_if}"
            if connection.execute(statement, (*values.values(), key)).rowcount:
                self._write_row_file(connection, table, key)

        self._change(change)

    def remove(self, table: Table, keys: Iterable[Key]) -> None:
        removed = list(keys)

        def change(connection: sqlite3.Connection) -> None:
            for key in removed:
                connection.execute(f"DELETE FROM {table} WHERE {KEY_COLUMNS[table]} = ?", (key,))
                self._files.remove(table, key)

        self._change(change)

    def _write_row_file(self, connection: sqlite3.Connection, table: Table, key: Key) -> None:
        statement = f"SELECT rowid, * FROM {table} WHERE {KEY_COLUMNS[table]} = ?"
        row = dict(connection.execute(statement, (key,)).fetchone())
        self._files.write(table, row, order=row.pop("rowid"))

    def _change(self, change: Callable[[sqlite3.Connection], object]) -> None:
        def transaction(connection: sqlite3.Connection) -> None:
            # Files are written under the index's lock, so two processes cannot leave them out of step.
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                change(connection)

        with self._lock:
            self._use(transaction)
            if self._identity() != self._opened:
                self._use(transaction)  # It went into an index that was being replaced.

    def _use(self, action: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with self._lock:
                try:
                    return action(self._connected())
                except sqlite3.DatabaseError as error:
                    if not _is_damage(error):
                        raise
                self._rebuild()
                return action(self._connected())
        except (sqlite3.Error, OSError) as error:
            raise WorkspaceError(
                f"The workspace {self.root} cannot be used ({getattr(error, 'strerror', None) or error}). "
                "Check its disk space and permissions, or set ROLLSCOPE_HOME to another folder. "
                "Finished episodes are kept."
            ) from error

    def _connected(self) -> sqlite3.Connection:
        """To the file that is there now: another process may have rebuilt it, or the user deleted it."""
        identity = self._identity()
        if self._connection is not None and identity == self._opened:
            return self._connection
        if self._connection is not None:
            self._connection.close()
        self._connection, self._opened = None, identity
        if identity is None:
            raise _NoIndexError("the index is missing")
        address = f"{self._path.absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(
            address, uri=True, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise newer_workspace(self.root, version)
            if version < 1:
                raise _NoIndexError("the index is empty")
            if version < FORMAT_VERSION:
                _upgrade(connection)
            connection.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            connection.close()
            raise
        connection.row_factory = sqlite3.Row
        self._connection = connection
        return connection

    def _rebuild(self) -> None:
        from filelock import FileLock

        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            # Whoever held the lock before may have done it.
            if self._identity() in (None, self._opened):
                build_index(self._path)

    def _identity(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except FileNotFoundError:
            return None


def _upgrade(connection: sqlite3.Connection) -> None:
    """From format 1. Its files stay as they are."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Another process may have done it while this one waited for the lock.
        if connection.execute("PRAGMA user_version").fetchone()[0] == 1:
            connection.execute("ALTER TABLE episodes ADD COLUMN info TEXT")
            connection.execute("PRAGMA user_version = 2")


def _marks(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


class _NoIndexError(sqlite3.DatabaseError):
    pass


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    # The low byte is the primary code, and the rest is its subtype.
    return isinstance(error, _NoIndexError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


class Settings:
    """Small JSON values that the user chose and expects to be kept."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str, default: Any = None) -> Any:
        rows = self._database.query("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(rows[0]["value"]) if rows else default

    def set(self, name: str, value: Any) -> None:
        self._database.put("settings", [(name, json.dumps(value))])
