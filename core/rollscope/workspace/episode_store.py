"""The result cache: each episode is stored once, under its spec's key and its seed."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

from rollscope.episode import Episode
from rollscope.errors import WorkspaceError
from rollscope.files import atomic_write
from rollscope.workspace.database import Database
from rollscope.workspace.payloads import DamagedPayloadError, read_episodes


@dataclass(frozen=True, kw_only=True, slots=True)
class EpisodeSummary:
    seed: int
    true_return: float
    length: int
    capped: bool
    success: bool | None
    filmed_live: bool
    fingerprint: str
    """Equal for episodes with the same actions, rewards and observations."""

    @classmethod
    def of(cls, episode: Episode) -> Self:
        assert episode.seed is not None and episode.true_return is not None
        content = hashlib.blake2b(digest_size=8)
        for array in (episode.actions, episode.rewards, episode.observations):
            content.update(b"" if array is None else array.tobytes())
        return cls(
            seed=episode.seed,
            true_return=episode.true_return,
            length=episode.length,
            capped=episode.capped,
            success=episode.success,
            filmed_live=episode.film is not None,
            fingerprint=content.hexdigest(),
        )


class EpisodeStore:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder

    def add(self, key: str, payload: bytes, summaries: Sequence[EpisodeSummary]) -> None:
        """The payload is in place before the index names it, and an episode that is there stays."""
        name = f"{key}/{uuid.uuid4().hex[:12]}.npz"
        try:
            with atomic_write(self._folder / name) as temporary:
                temporary.write_bytes(payload)
        except OSError as error:
            raise WorkspaceError(
                f"Episodes cannot be saved in {self._folder} ({error.strerror}). "
                "Free some space, then launch again: finished episodes are kept."
            ) from error
        self._database.write_many(
            "INSERT OR IGNORE INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(key, *astuple(summary), name) for summary in summaries],
        )

    def summaries(self, key: str, seeds: range) -> list[EpisodeSummary]:
        """Those of the seeds that are stored, in order."""
        return [
            EpisodeSummary(
                seed=seed,
                true_return=true_return,
                length=length,
                capped=bool(capped),
                success=None if success is None else bool(success),
                filmed_live=bool(filmed_live),
                fingerprint=fingerprint,
            )
            for _, seed, true_return, length, capped, success, filmed_live, fingerprint, _ in (
                self._database.query(f"SELECT * {_IN_RANGE} ORDER BY seed", key, seeds.start, seeds.stop)
            )
        ]

    def episodes(self, key: str, seeds: range) -> list[Episode]:
        rows = self._database.query(f"SELECT seed, payload {_IN_RANGE}", key, seeds.start, seeds.stop)
        found: dict[tuple[int | None, str], Episode] = {}
        for name in {row["payload"] for row in rows}:
            try:
                found |= {(episode.seed, name): episode for episode in read_episodes(self._folder / name)}
            except DamagedPayloadError:
                # Forgotten episodes count as missing, so the next launch runs them again.
                self._database.query("DELETE FROM episodes WHERE key = ? AND payload = ?", key, name)
                raise
        return [found[place] for place in sorted(tuple(row) for row in rows)]


_IN_RANGE = "FROM episodes WHERE key = ? AND seed >= ? AND seed < ?"
