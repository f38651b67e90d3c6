"""The result cache: each episode is stored once, under its spec's key and its seed."""

import json
import sqlite3
import time
import uuid
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from rollscope.episode import Episode
from rollscope.errors import WorkspaceError
from rollscope.files import atomic_write
from rollscope.workspace.database import Database
from rollscope.workspace.payloads import (
    ADD_EPISODE,
    DamagedPayloadError,
    EpisodeSummary,
    index_rows,
    payload_files,
    payload_name,
    read_episodes,
    summary_rows,
)

_ABANDONED_SECONDS = 3600
_MOST_REMEMBERED = 500_000


class EpisodeStore:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder
        self._remembered: dict[tuple[str, int, int], tuple[object, list[EpisodeSummary]]] = {}
        self._read = 0

    def add(self, key: str, payload: bytes, summaries: Sequence[EpisodeSummary]) -> None:
        self.add_many([(key, payload, summaries)])

    def add_many(self, chunks: Iterable[tuple[str, bytes, Sequence[EpisodeSummary]]]) -> None:
        """A payload is in place before the index names it, and an episode that is there stays."""
        rows = []
        for key, payload, summaries in chunks:
            rows += summary_rows(self._write(key, payload), summaries)
        if rows:
            self._database.write_many(ADD_EPISODE, rows)

    def reconcile(self, key: str) -> None:
        """Forget payloads that are gone or cut short, and take in any that a kill kept out of the index."""
        # Asked before the folder is listed, since another process may be adding to both.
        indexed = self._payloads(key)
        present = {payload_name(path): path for path in payload_files(self._folder / key)}
        whole = {name for name in indexed if name in present and zipfile.is_zipfile(present[name])}
        self._forget(key, *(indexed - whole))
        for path in (path for name, path in present.items() if name not in whole):
            try:
                self._database.write_many(ADD_EPISODE, index_rows(path))
            except DamagedPayloadError as error:
                if not isinstance(error.__cause__, OSError):  # A read error may be temporary.
                    path.unlink(missing_ok=True)
        for path in (self._folder / key).glob(".*.partial.npz"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()

    def delete(self, key: str, keep: Sequence[range] = ()) -> None:
        """Every payload of this key that holds none of the seeds to keep."""
        needed = {name for seeds in keep for (name,) in self._select("DISTINCT payload", key, seeds)}
        # Files go first: on a full disk, that makes the room that changing the index needs.
        for path in payload_files(self._folder / key):
            if payload_name(path) not in needed:
                path.unlink(missing_ok=True)
        self._forget(key, *(self._payloads(key) - needed))
        with suppress(OSError):
            (self._folder / key).rmdir()

    def stored_seeds(self, key: str, seeds: range) -> list[int]:
        return [seed for (seed,) in self._select("seed", key, seeds)]

    def summaries(self, key: str, seeds: range) -> list[EpisodeSummary]:
        """Those of the seeds that are stored, in order."""
        span = (key, seeds.start, seeds.stop)
        # Pages ask at every click, and adding up rows is far quicker than reading them.
        [stamp] = map(tuple, self._select("count(*), total(true_return), count(info)", key, seeds))
        known_stamp, summaries = self._remembered.get(span, (None, []))
        if known_stamp != stamp:
            rows = self._select("*", key, seeds, "ORDER BY seed")
            summaries = list(map(_summary, rows))
            self._read += len(rows) + 1
            if self._read > _MOST_REMEMBERED:
                self._remembered, self._read = {}, 0
            self._remembered[span] = (stamp, summaries)
        return list(summaries)

    def episodes(self, key: str, seeds: range) -> list[Episode]:
        rows = self._select("seed, payload", key, seeds)
        found: dict[tuple[int | None, str], Episode] = {}
        for name in {row["payload"] for row in rows}:
            try:
                found |= {(episode.seed, name): episode for episode in read_episodes(self._folder / name)}
            except DamagedPayloadError:
                # Forgotten episodes count as missing, so the next launch runs them again.
                self._forget(key, name)
                raise
        return [found[place] for place in sorted(tuple(row) for row in rows)]

    def _select(self, columns: str, key: str, seeds: range, order: str = "") -> list[sqlite3.Row]:
        statement = f"SELECT {columns} FROM episodes WHERE key = ? AND seed >= ? AND seed < ? {order}"
        return self._database.query(statement, key, seeds.start, seeds.stop)

    def _write(self, key: str, payload: bytes) -> Path:
        path = self._folder / key / f"{uuid.uuid4().hex[:12]}.npz"
        try:
            with atomic_write(path) as temporary:
                temporary.write_bytes(payload)
        except OSError as error:
            raise WorkspaceError(
                f"Episodes cannot be saved in {self._folder} ({error.strerror}). "
                "Free some space, then launch again: finished episodes are kept."
            ) from error
        return path

    def _payloads(self, key: str) -> set[str]:
        rows = self._database.query("SELECT DISTINCT payload FROM episodes WHERE key = ?", key)
        return {name for (name,) in rows}

    def _forget(self, key: str, *names: str) -> None:
        if names:
            statement = "DELETE FROM episodes WHERE key = ? AND payload IN (SELECT value FROM json_each(?))"
            self._database.query(statement, key, json.dumps(names))


def _summary(row: sqlite3.Row) -> EpisodeSummary:
    _key, seed, true_return, length, capped, success, filmed_live, fingerprint, _payload, info = row
    return EpisodeSummary(
        seed=seed,
        true_return=true_return,
        length=length,
        capped=bool(capped),
        success=None if success is None else bool(success),
        filmed_live=bool(filmed_live),
        fingerprint=fingerprint,
        info=info,
    )
