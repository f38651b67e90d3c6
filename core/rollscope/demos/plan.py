"""What a run of generation is to make, the pieces that it is cut into, and each attempt's seed."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from rollscope.demos.options import ATTEMPTS, POSITIONS, SEEDS, OnException
from rollscope.engine.env_traits import EnvTraits
from rollscope.formats.demonstrations.recording import ObservationKind
from rollscope.outputs import Output
from rollscope.records import from_json
from rollscope.specs import Json, RolloutSpec, digest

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
