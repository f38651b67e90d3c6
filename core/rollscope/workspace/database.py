"""The workspace's SQLite index."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rollscope.errors import WorkspaceError

FORMAT_VERSION = 1
_PATIENCE_SECONDS = 30

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, added REAL NOT NULL);
CREATE TABLE IF NOT EXISTS scans (folder BLOB PRIMARY KEY, signature TEXT NOT NULL, items TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS episodes (
    key TEXT NOT NULL, seed INTEGER NOT NULL, true_return REAL NOT NULL, length INTEGER NOT NULL,
    capped INTEGER NOT NULL, success INTEGER, filmed_live INTEGER NOT NULL, fingerprint TEXT NOT NULL,
    payload TEXT NOT NULL, PRIMARY KEY (key, seed)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS rollouts (
    id TEXT PRIMARY KEY, created REAL NOT NULL, record TEXT NOT NULL, error TEXT
);
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, title TEXT NOT NULL, request TEXT NOT NULL,
    state TEXT NOT NULL, owner TEXT NOT NULL, created REAL NOT NULL, finished REAL,
    done INTEGER NOT NULL DEFAULT 0, total INTEGER NOT NULL DEFAULT 0, seconds_left REAL,
    result TEXT, error TEXT
);
CREATE TABLE IF NOT EXISTS job_metrics (job TEXT NOT NULL, done INTEGER NOT NULL, name TEXT, value REAL);
CREATE INDEX IF NOT EXISTS job_metrics_by_job ON job_metrics (job);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Database:
    """One connection per process, shared by its threads. Other processes share the file through WAL."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                path, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise WorkspaceError(
                    f"{path.parent} was written by a newer Rollscope (format {version}; this one reads "
                    f"{FORMAT_VERSION}). Upgrade Rollscope, or set ROLLSCOPE_HOME to another folder."
                )
            if version == 0:
                self._create()
            self._connection.execute("PRAGMA synchronous = NORMAL")

    def query(self, statement: str, *parameters: Any) -> list[sqlite3.Row]:
        with self._explained():
            return self._connection.execute(statement, parameters).fetchall()

    def write_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        """All of the rows or none."""
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            self._connection.executemany(statement, rows)

    def _create(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # SQLite does not wait its turn for this one, and two commands may start at once.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        self._connection.executescript(_SCHEMA)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise WorkspaceError(
                f"The workspace index {self._path} cannot be used ({error}). "
                "Check its disk space and permissions, or set ROLLSCOPE_HOME to another folder."
            ) from error
