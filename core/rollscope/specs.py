"""Frozen, JSON-serialisable descriptions of what to run. An episode is a pure function of these."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from rollscope.errors import FormatError
from rollscope.files import file_sha256

Json = Mapping[str, Any]
ActionMode = Literal["greedy", "sample"]
VariationKind = Literal["action", "sensor", "push", "argument", "attribute", "constant", "model"]
# Raise this when a change to the engine, a loader or one of our envs alters any episode.
ENGINE_VERSION = "2"
# With spaces, so that no module can have these names. They are read out in a result's protocol.
_ORDER, _SEEDING, _FILMING = "episodes run", "episodes depend on", "filmed while"


def digest(content: object) -> str:
    """A short, stable name for JSON content."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def json_object(text: str) -> dict[str, Any] | None:
    """What a user typed, or None if it is not a JSON object. A blank is an empty one."""
    try:
        parsed = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


@dataclass(frozen=True, kw_only=True)
class FileRef:
    """A file named by its content. The path only says where to find it."""

    path: str
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path=str(path), sha256=file_sha256(path))

    def verified_path(self) -> Path:
        path = Path(self.path)
        if file_sha256(path) != self.sha256:
            raise FormatError(f"{path} has changed since this job was planned. Launch it again.")
        return path


@dataclass(frozen=True, kw_only=True)
class WrapperSpec:
    name: str
    """A name from the allow-list, or `module:attribute` in a module given with `--import`."""
    kwargs: Json = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Variation:
    """One departure from the env as it is usually made."""

    name: str
    value: Any = field(hash=False)
    kind: VariationKind
    derived: bool = False
    """It follows from another, as a pole's moment does from its length."""

    def __str__(self) -> str:
        return f"{self.name}={self.value:g}" if isinstance(self.value, float) else f"{self.name}={self.value}"


@dataclass(frozen=True, kw_only=True)
class EnvSpec:
    id: str
    """A current Gymnasium id; retired ones are mapped before a spec is made."""
    kwargs: Json = field(default_factory=dict)
    wrappers: tuple[WrapperSpec, ...] = ()
    """What turns the env into the policy's view of it, innermost first."""
    variations: tuple[Variation, ...] = ()
    """Of a stress test. With any, a score is not the policy's own."""

    def varied(self, *kinds: VariationKind) -> dict[str, Any]:
        return {one.name: one.value for one in self.variations if one.kind in kinds}

    def varies_only(self, *kinds: VariationKind) -> bool:
        return all(one.kind in kinds for one in self.variations)


@dataclass(frozen=True, kw_only=True)
class PolicySpec:
    kind: str
    """Picks the loader: `noop`, `random`, `sb3`, `composed` and so on."""
    files: Mapping[str, FileRef] = field(default_factory=dict)
    """Every file that the loader reads, by role. It may read no other."""
    options: Json = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Branch:
    """The first steps of a stored episode, which are played again before the policy takes over.

    The env's last wrapper is then `fixed_start`, so an episode's seed decides only the policy's draws.
    The arrays are `.npy` files in base64.
    """

    step: int
    actions: str
    rewards: str
    observation: str | None
    """The bare env's at `step`, where the episode kept it."""


@dataclass(frozen=True, kw_only=True)
class RolloutSpec:
    """Everything that decides an episode, apart from its seed."""

    policy: PolicySpec
    env: EnvSpec
    mode: ActionMode = "greedy"
    epsilon: float = 0.0
    """The chance, at each step, that a uniform random action replaces the policy's."""
    max_steps: int
    code: Mapping[str, str] = field(default_factory=dict)
    """Versions of the engine and the simulator, and hashes of the user's modules."""
    branch: Branch | None = None

    @property
    def key(self) -> str:
        """Names the cache entry. A moved or copied checkpoint keeps its key."""
        return digest(self.without_paths())

    @property
    def is_outdated(self) -> bool:
        """An earlier engine planned it. Its episodes open, and are neither extended nor reused."""
        return self.code.get("engine", ENGINE_VERSION) != ENGINE_VERSION

    def without_paths(self) -> dict[str, Any]:
        content = asdict(self)
        for ref in content["policy"]["files"].values():
            ref["path"] = ""
        if self.branch is None:
            del content["branch"]
        if not self.env.variations:  # So that a plain rollout keeps the key that it had before them.
            del content["env"]["variations"]
        return content


@dataclass(frozen=True, kw_only=True)
class EnvTraits:
    """What a probe found out about an env, and how a spec records it."""

    side_by_side: bool = False
    """No trace of one episode could be found in another, so each may have an env of its own."""
    follows_seed: bool = False
    """The seed and the actions alone decide an episode."""
    films_live: bool = False
    """It draws frames, and an episode can be neither posed nor played again."""

    def as_code(self) -> dict[str, str]:
        """Entries for `RolloutSpec.code`."""
        return {
            _ORDER: "side by side" if self.side_by_side else "in order",
            _SEEDING: "the seed" if self.follows_seed else "more than the seed",
            **({_FILMING: "it runs"} if self.films_live else {}),
        }

    @classmethod
    def of(cls, spec: RolloutSpec) -> Self | None:
        """None for an env that needed no probe."""
        if _ORDER not in spec.code:
            return None
        return cls(
            side_by_side=spec.code[_ORDER] == "side by side",
            follows_seed=spec.code[_SEEDING] == "the seed",
            films_live=_FILMING in spec.code,
        )
