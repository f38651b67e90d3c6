"""Finished pieces on disk. They are what a run resumes from, and what its output is merged from."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.demos.plan import GenerationPlan, Piece
from rollscope.episode import Array, Episode
from rollscope.errors import FormatError, UsageError
from rollscope.files import atomic_write
from rollscope.formats.demonstrations.lazy_arrays import lazy_array
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations
from rollscope.formats.limits import ZIP_ERRORS

_ENDINGS = ("seed", "terminated", "truncated", "capped")


@dataclass(kw_only=True)
class Attempts:
    kept: dict[int, Episode] = field(default_factory=dict)
    """By position."""
    dropped: Counter[str] = field(default_factory=Counter)
    """By reason."""
    last_error: str | None = None


@dataclass(kw_only=True)
class Tally:
    """What some pieces came to."""

    lengths: list[int] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    last_error: str | None = None

    def add(self, other: "Tally") -> None:
        self.lengths += other.lengths
        self.dropped += other.dropped
        self.last_error = other.last_error or self.last_error


def succeeded(episode: Episode, plan: GenerationPlan) -> bool | None:
    """MiniGrid sets no flag, but pays only for success."""
    if episode.success is None and plan.kind == "grids":
        return (episode.true_return or 0) > 0
    return episode.success


def reasons_text(dropped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in sorted(dropped.items()))


def piece_path(folder: Path, piece: Piece) -> Path:
    return folder / f"{'-'.join(map(str, piece))}.npz"


def save_piece(plan: GenerationPlan, piece: Piece, found: Attempts) -> None:
    episodes = [found.kept[position] for position in sorted(found.kept)]
    header: dict[str, Any] = {
        "lengths": [episode.length for episode in episodes],
        "dropped": found.dropped,
        "last_error": found.last_error,
        "success": [succeeded(episode, plan) for episode in episodes],
        **{name: [getattr(episode, name) for episode in episodes] for name in _ENDINGS},
    }
    joined = ("actions", "rewards", *(["observations"] if _is_small(plan) else []))
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(episode, name) for episode in episodes]) for name in joined
    }
    if plan.kind == "grids":
        header["mission"] = [episode.signals["mission"][0] for episode in episodes]
        arrays["directions"] = np.concatenate([episode.signals["direction"] for episode in episodes])
    elif not _is_small(plan):
        arrays |= {f"images{index}": episode.observations for index, episode in enumerate(episodes)}
    save = np.savez if _is_small(plan) else np.savez_compressed
    with writing_piece(plan, piece) as temporary:
        save(temporary, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


@contextmanager
def writing_piece(plan: GenerationPlan, piece: Piece) -> Iterator[Path]:
    try:
        with atomic_write(piece_path(plan.pieces_folder, piece)) as temporary:
            yield temporary
    except OSError as error:
        raise UsageError(
            f"{plan.path.parent} cannot be written to ({error.strerror or error}). Free some space, "
            "then run this again: it carries on from the finished episodes."
        ) from error


def read_tally(path: Path) -> Tally | None:
    """None for a piece that is missing or damaged, and so is still to be made."""
    try:
        header = json.loads(_entry(path, "header").tobytes())
    except FormatError:
        return None
    return Tally(
        lengths=header["lengths"], dropped=Counter(header["dropped"]), last_error=header["last_error"]
    )


def merge_pieces(plan: GenerationPlan, pieces: Sequence[Piece], tally: Tally) -> Demonstrations:
    folder, notes = plan.pieces_folder, plan.notes
    if dropped := tally.dropped.total():
        notes += (
            f"{dropped:,} of {dropped + len(tally.lengths):,} attempts were dropped "
            f"({reasons_text(tally.dropped)}), so this set says nothing about the agent's score.",
        )
    return Demonstrations(
        episodes=tuple(one for piece in pieces for one in _read(plan, piece, piece_path(folder, piece))),
        format=plan.format,
        env=plan.sources[0].spec.env.id,
        env_kwargs=plan.sources[0].spec.env.kwargs,
        wrappers=plan.sources[0].spec.env.wrappers,
        action_count=plan.action_count,
        timing="both",
        notes=notes,
    )


def _is_small(plan: GenerationPlan) -> bool:
    return plan.kind in ("grids", "vectors")


def _read(plan: GenerationPlan, piece: Piece, path: Path) -> list[Demonstration]:
    header = json.loads(_entry(path, "header").tobytes())
    lengths = np.array(header["lengths"])
    names = ("actions", "rewards", *(["directions"] if plan.kind == "grids" else []))
    columns: dict[str, Any] = {name: np.split(_entry(path, name), np.cumsum(lengths)[:-1]) for name in names}
    columns |= {name: header[name] for name in (*_ENDINGS, "success", "mission") if name in header}
    if _is_small(plan):
        columns["observations"] = np.split(_entry(path, "observations"), np.cumsum(lengths + 1)[:-1])
    else:
        columns["observations"] = [_lazy_images(path, f"images{index}") for index in range(len(lengths))]
    name, spec = plan.sources[piece.source]
    noise = 1.0 if spec.policy.kind == "random" else spec.epsilon
    rows = zip(*columns.values(), strict=True)
    return [Demonstration(name=name, noise=noise, **dict(zip(columns, row, strict=True))) for row in rows]


def _lazy_images(path: Path, name: str) -> Array:
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    return lazy_array(partial(_read_images, path, name), shape, dtype)


def _read_images(path: Path, name: str, start: int, stop: int) -> Array:
    return _entry(path, name)[start:stop]


def _entry(path: Path, name: str) -> Array:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return np.asarray(arrays[name])
    except (OSError, KeyError, *ZIP_ERRORS) as error:
        raise FormatError(f"{path} is damaged ({error}). Delete it, and run this again.") from error
