"""The files of stored episodes, and what the index keeps of each episode.

A payload is an npz of joined arrays, with a JSON header that describes it.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import numpy as np

from rollscope.env_info import totals_text
from rollscope.episode import Array, Episode
from rollscope.errors import WorkspaceError
from rollscope.specs import Json, RolloutSpec

FORMAT_VERSION = 2
ADD_EPISODE = """
INSERT INTO episodes
(key, seed, true_return, length, capped, success, filmed_live, fingerprint, info, payload)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET info = excluded.info, payload = excluded.payload
WHERE info IS NULL AND excluded.info IS NOT NULL AND fingerprint = excluded.fingerprint
"""
"""An episode that is there stays, unless this is the same one with the `info` that it lacks."""
_SCALARS = ("seed", "terminated", "truncated", "capped", "success", "final_value")
_ARRAYS = ("actions", "rewards", "observations", "poses", "checksums")
_SIGNAL = "signal."


def encode_episodes(spec: RolloutSpec, episodes: Sequence[Episode], *, compress: bool = False) -> bytes:
    parts = [_arrays_of(episode) for episode in episodes]
    header = {
        "format": FORMAT_VERSION,
        "spec": spec.without_paths(),
        "episodes": [
            {name: getattr(episode, name) for name in _SCALARS}
            | {"rows": {name: len(array) for name, array in arrays.items()}}
            | {"info": None if episode.info is None else _kinds(episode.info)}
            for episode, arrays in zip(episodes, parts, strict=True)
        ],
    }
    joined: dict[str, Any] = {
        name: np.concatenate([arrays[name] for arrays in parts if name in arrays])
        for name in dict.fromkeys(name for arrays in parts for name in arrays)
    }
    joined["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    buffer = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(buffer, allow_pickle=False, **joined)
    return buffer.getvalue()


def read_episodes(path: Path) -> list[Episode]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            joined = {name: archive[name] for name in archive.files}
        header = json.loads(joined.pop("header").tobytes())
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedPayloadError(
            f"The stored episodes in {path} are damaged ({error}). Launch the rollout again to remake them."
        ) from error
    if header["format"] > FORMAT_VERSION:
        raise WorkspaceError(f"{path} was written by a newer Rollscope. Upgrade Rollscope to read it.")

    episodes, used = [], dict.fromkeys(joined, 0)
    for entry in header["episodes"]:
        arrays = {}
        for name, rows in entry["rows"].items():
            arrays[name] = joined[name][used[name] : used[name] + rows]
            used[name] += rows
        parts: dict[str, Any] = {name: arrays.get(name) for name in _ARRAYS}
        parts |= {name: entry[name] for name in _SCALARS}
        signals = {name.removeprefix(_SIGNAL): arrays[name] for name in arrays if name.startswith(_SIGNAL)}
        film = arrays["film"].tobytes() if "film" in arrays else None
        episodes.append(Episode(**parts, signals=signals, info=_info_of(entry, arrays), film=film))
    return episodes


class DamagedPayloadError(WorkspaceError):
    pass


def _arrays_of(episode: Episode) -> dict[str, Array]:
    arrays = {name: array for name in _ARRAYS if (array := getattr(episode, name)) is not None}
    arrays |= {_SIGNAL + name: array for name, array in episode.signals.items()}
    if episode.film is not None:
        arrays["film"] = np.frombuffer(episode.film, dtype=np.uint8)
    if columns := list((episode.info or {}).values()):
        arrays["info"] = np.concatenate([np.asarray(column, dtype=float) for column in columns])
        if any(type(column) is not np.ndarray for column in columns):
            arrays["info_mask"] = np.concatenate([np.ma.getmaskarray(column) for column in columns])
    return arrays


def _kinds(info: Mapping[str, Array]) -> dict[str, str]:
    return {name: column.dtype.name for name, column in info.items()}


def _info_of(entry: Json, arrays: dict[str, Array]) -> dict[str, Array] | None:
    if (kinds := entry.get("info")) is None:
        return None
    info, steps = {}, len(arrays["actions"])
    for place, (name, kind) in enumerate(kinds.items()):
        span = slice(place * steps, (place + 1) * steps)
        info[name] = arrays["info"][span].astype(bool if kind == "bool" else float, copy=False)
        if "info_mask" in arrays and arrays["info_mask"][span].any():
            info[name] = np.ma.MaskedArray(info[name], arrays["info_mask"][span])
    return info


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
    info: str | None = None
    """See `totals_text`. None for an episode of format 1."""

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
            info=totals_text(episode),
        )


def payload_files(folder: Path) -> list[Path]:
    """Of one key, oldest first: of two copies of an episode, the first one stored is the one that counts."""
    found = []
    for path in folder.glob("[!.]*.npz"):
        with suppress(FileNotFoundError):
            found.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(found)]


def index_rows(path: Path) -> list[tuple[Any, ...]]:
    """What `ADD_EPISODE` takes, worked out from a payload alone."""
    return summary_rows(path, map(EpisodeSummary.of, read_episodes(path)))


def summary_rows(path: Path, summaries: Iterable[EpisodeSummary]) -> list[tuple[Any, ...]]:
    key, name = path.parent.name, payload_name(path)
    columns = attrgetter(*(field.name for field in fields(EpisodeSummary)))
    return [(key, *columns(summary), name) for summary in summaries]


def payload_name(path: Path) -> str:
    """As the index holds it."""
    return f"{path.parent.name}/{path.name}"
