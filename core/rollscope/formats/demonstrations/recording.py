"""What every demonstration reader gives, and every writer takes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from rollscope.episode import FRAME_SHAPE, Array, Episode
from rollscope.specs import Json, WrapperSpec

GRID_ACTIONS = ("left", "right", "forward", "pickup", "drop", "toggle", "done")

ObservationKind = Literal["grids", "frames", "vectors", "other", "none"]
Rewards = Literal["true", "clipped", "returns", "absent"]
Timing = Literal["before", "after", "both"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Demonstration(Episode):
    """`observations[t]` comes before `actions[t]`, whatever the file's own convention."""

    mission: str | None = None
    directions: Array | None = None
    """[T], where a BabyAI agent faces before each action."""
    name: str | None = None
    """Its key in a store, or the policy that made it."""
    noise: float | None = None
    """The chance of a random action that it was recorded with, where that is known."""


class Snippet(NamedTuple):
    episode: int
    steps: slice


class Pair(NamedTuple):
    first: Snippet
    second: Snippet
    label: int
    """0 prefers the first."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Demonstrations:
    episodes: tuple[Demonstration, ...]
    format: str = ""
    env: str | None = None
    """As recorded, or as the file's path suggests."""
    env_kwargs: Json = field(default_factory=dict)
    """What the env was made with, where that is recorded, its step limit and its own wrappers included."""
    wrappers: tuple[WrapperSpec, ...] | None = None
    """Those that its policy played through. Only a set that Rollscope generated says."""
    has_actions: bool = True
    """False where the file holds none, so that the episodes' actions are mere placeholders."""
    action_count: int | None = None
    """The size of a discrete action space, where it is known."""
    masked: bool = False
    """The rows of an Atari frame that show score and lives are zeroed."""
    rewards: Rewards = "true"
    """`clipped` is to their sign. With `returns`, each episode's total is put on its last step."""
    timing: Timing = "before"
    """Which side of each action the file observes. With `after`, the first stored observation also
    stands in for the one before the first action."""
    old_codes: bool = False
    """The BabyAI file has early MiniGrid's object codes. Those in memory are always today's."""
    pairs: tuple[Pair, ...] = ()
    store: Path | None = None
    """The LMDB store in which the episodes lie under their names."""
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    """What was left out on reading, and why."""

    @property
    def kind(self) -> ObservationKind:
        first = self.episodes[0]
        if first.observations is None:
            return "none"
        if first.mission is not None:
            return "grids"
        if first.observations.shape[1:] == FRAME_SHAPE:
            return "frames"
        return "vectors" if first.observations.ndim == 2 else "other"

    @property
    def is_discrete(self) -> bool:
        actions = self.episodes[0].actions
        return actions.ndim == 1 and actions.dtype.kind in "iu"

    def in_env(self, name: str | None) -> "Demonstrations":
        """With the env that the user named. If it is the recorded one, in any version, its arguments stay."""
        if not name:
            return self
        is_recorded = self.env is not None and _family(name) == _family(self.env)
        return (
            replace(self, env=name) if is_recorded else replace(self, env=name, env_kwargs={}, wrappers=None)
        )

    def take(self, indices: Iterable[int]) -> "Demonstrations":
        """These episodes, and the pairs that need no others."""
        places = {int(index): place for place, index in enumerate(dict.fromkeys(indices))}
        pairs = tuple(
            Pair(Snippet(places[one.episode], one.steps), Snippet(places[two.episode], two.steps), label)
            for one, two, label in self.pairs
            if one.episode in places and two.episode in places
        )
        return replace(self, episodes=tuple(self.episodes[index] for index in places), pairs=pairs)

    def by_noise(self) -> list["Demonstrations"]:
        """One set for each noise level, in the file's order."""
        levels: dict[float | None, list[int]] = {}
        for index, episode in enumerate(self.episodes):
            levels.setdefault(episode.noise, []).append(index)
        return [self.take(indices) for indices in levels.values()]


def _family(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id.strip().rpartition(":")[2])
