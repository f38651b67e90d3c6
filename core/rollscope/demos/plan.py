"""What a run of generation is to make, and its pieces on disk, which it resumes from and merges."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from rollscope.demos.options import ATTEMPTS, POSITIONS, SEEDS, OnException
from rollscope.episode import Array, Episode
from rollscope.errors import FormatError, UsageError
from rollscope.files import atomic_write
from rollscope.formats.demonstrations.lazy_arrays import lazy_array
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations, ObservationKind
from rollscope.formats.limits import ZIP_ERRORS
from rollscope.outputs import Output
from rollscope.records import from_json
from rollscope.specs import EnvTraits, Json, RolloutSpec, digest

FORMAT_VERSION = 1
Split = Literal["train", "valid"]
# Neither is 0, which keeps both clear of the small seeds that rollouts evaluate on.
_SPLITS = {"train": 1, "valid": 2}
# About a second of work each. They do not depend on the number of jobs, so any number can resume a run.
_PIECE_SIZES = {"grids": 200, "vectors": 32}
_PIECE_OF_IMAGES = 4


@dataclass(frozen=True, kw_only=True)
class Keep:
    """An attempt that fails these is dropped, and its position is tried again from another seed."""

    successes_only: bool = False
    above: float | None = None
    most_steps: int | None = None
    on_exception: OnException = "warn"


class Source(NamedTuple):
    name: str
    spec: RolloutSpec


class Piece(NamedTuple):
    """Positions `start` to `stop` of one source, in one split."""

    split: Split
    source: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True, kw_only=True)
class GenerationPlan:
    sources: tuple[Source, ...]
    kind: ObservationKind
    action_count: int | None
    episodes: int
    """For each source, as is `valid_episodes`."""
    valid_episodes: int
    seed: int
    shift: int
    keep: Keep
    path: Path
    format: str
    overwrite: bool = False
    notes: tuple[str, ...] = ()

    @property
    def pieces_folder(self) -> Path:
        """Beside the output, where a launcher's other machines can reach it too."""
        specs = [source.spec.key for source in self.sources]
        key = digest([FORMAT_VERSION, specs, self.seed, asdict(self.keep) | {"on_exception": None}])
        return self.path.with_name(f".{self.path.name}.{key[:12]}.pieces")

    def path_with(self, ending: str) -> Path:
        """`<name>_valid.pkl`, say."""
        return self.path.with_name(f"{self.path.stem}{ending}{self.path.suffix}")

    def output(self, ending: str) -> Output:
        inputs = [ref.path for source in self.sources for ref in source.spec.policy.files.values()]
        return Output.at(self.path_with(ending), overwrite=self.overwrite, inputs=inputs)

    def runs_in_order(self, source: int) -> bool:
        """Then each split is one piece: one plain loop, in a process of its own."""
        traits = EnvTraits.of(self.sources[source].spec)
        return traits is not None and not traits.side_by_side

    def pieces(self) -> Iterator[Piece]:
        """In the order of the output."""
        usual = _PIECE_SIZES.get(self.kind, _PIECE_OF_IMAGES)
        splits: dict[Split, range] = {
            "train": range(self.shift, self.shift + self.episodes),
            "valid": range(self.valid_episodes),
        }
        for split, positions in splits.items():
            for source in range(len(self.sources)):
                size = max(len(positions), 1) if self.runs_in_order(source) else usual
                for start in positions[::size]:
                    yield Piece(split, source, start, min(start + size, positions.stop))

    def to_json(self) -> Json:
        sources = [[source.name, asdict(source.spec)] for source in self.sources]
        return {**asdict(self), "sources": sources, "path": str(self.path)}

    @classmethod
    def from_json(cls, content: Json) -> Self:
        sources = tuple(Source(name, from_json(RolloutSpec, spec)) for name, spec in content["sources"])
        parts = {"sources": sources, "keep": Keep(**content["keep"]), "path": Path(content["path"])}
        return cls(**{**content, **parts})


def attempt_seed(split: Split, seed: int, position: int, attempt: int) -> int:
    """An env seed below 2**63. Each part has bits of its own, so no two attempts anywhere share one.

    The position is lowest, because the engine assigns seeds to its rows by remainder.
    """
    return ((_SPLITS[split] * SEEDS + seed) * ATTEMPTS + attempt) * POSITIONS + position


def position_of(attempt_seed: int) -> int:
    return attempt_seed % POSITIONS


_ENDINGS = ("seed", "terminated", "truncated", "capped")


@dataclass(kw_only=True)
class Attempts:
    kept: dict[int, Episode] = field(default_factory=dict)
    """By position."""
    dropped: Counter[str] = field(default_factory=Counter)
    """By reason."""
    last_error: str | None = None


@dataclass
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
    arrays: dict[str, Any] = {key: np.concatenate([getattr(one, key) for one in episodes]) for key in joined}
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
    return Tally(header["lengths"], Counter(header["dropped"]), header["last_error"])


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
