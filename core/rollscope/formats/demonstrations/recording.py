"""What every demonstration reader gives and every writer takes, and the checks of a file's entries."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array, Episode
from rollscope.errors import FormatError
from rollscope.formats.demonstrations.lazy_arrays import LazyArray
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
        if self.env is not None and _family(name) == _family(self.env):
            return replace(self, env=name)
        return replace(self, env=name, env_kwargs={}, wrappers=None)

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


T = TypeVar("T")
_MOST_PROBLEMS = 10


def collect(
    path: Path, entries: Iterable[tuple[object, T]], read: Callable[[T], Demonstration], **facts: Any
) -> Demonstrations:
    """The set of those (label, entry) pairs that `read` accepts. `facts` are its other fields."""
    episodes: list[Demonstration] = []
    problems: list[str] = []
    for label, entry in entries:
        try:
            episode = read(entry)
            if episodes and _sizes(episode) != _sizes(episodes[0]):
                raise ValueError("its observations or actions differ in size from the first episode's")
            episodes.append(episode)
        except KeyError as error:
            problems.append(left_out(path, label, f"it has no {error}"))
        except (ValueError, TypeError, IndexError, OverflowError, FormatError) as error:
            problems.append(left_out(path, label, error))
    if not episodes:
        cause = problems[0] if problems else "It is empty."
        raise FormatError(f"{path} holds no usable episode. {cause} Record or copy it again.")
    rewards: Rewards = facts.pop("rewards", "true")
    if all(episode.rewards is None for episode in episodes):
        rewards = "absent"
    return Demonstrations(episodes=tuple(episodes), problems=shortened(problems), rewards=rewards, **facts)


def left_out(path: Path, label: object, cause: object) -> str:
    return f"Episode {label} of {path.name} was left out: {str(cause)[:300].rstrip('.')}."


def shortened(problems: list[str]) -> tuple[str, ...]:
    more = len(problems) - _MOST_PROBLEMS
    return (*problems[:_MOST_PROBLEMS], *([f"So were {more:,} more."] if more > 0 else []))


def numbers(values: Any, what: str) -> Array:
    """An array of at least one finite number. One that lies on disk stays there."""
    array = cast(Array, values) if isinstance(values, LazyArray) else np.asarray(values)
    if array.dtype.kind not in "fiub" or not array.ndim:
        raise ValueError(f"its {what} are not a list of numbers")
    if 0 in array.shape:
        raise ValueError(f"it has no {what}")
    if array.dtype.kind == "f" and not (isinstance(array, LazyArray) or np.isfinite(array).all()):
        raise ValueError(f"some of its {what} are not finite")
    return array


def reward_column(values: Any) -> Array | None:
    """[T]. A format that must hold rewards has NaN where there are none."""
    array = np.asarray(values)
    if array.dtype.kind == "f" and array.size and np.isnan(array).all():
        return None
    return numbers(array, "rewards").reshape(-1)


def action_column(values: Any) -> Array:
    """Discrete actions as int64 [T], and others as they are."""
    actions = np.asarray(numbers(values, "actions"))
    if actions.dtype.kind not in "iu" or actions.size != len(actions):
        return actions
    return actions.reshape(-1).astype(np.int64)


def rewards_or_nan(episode: Demonstration) -> Array:
    return np.full(episode.length, np.nan) if episode.rewards is None else episode.rewards


def all_observations(episode: Demonstration) -> Array:
    """[T + 1, ...]. Where the final one was not stored, the last stored one stands in for it."""
    seen = np.asarray(episode.observations)
    return seen if len(seen) > episode.length else np.concatenate([seen, seen[-1:]])


def observations_before(episode: Demonstration) -> Array:
    return np.asarray(episode.observations)[: episode.length]


def _sizes(episode: Demonstration) -> tuple[object, object]:
    return None if episode.observations is None else episode.observations.shape[1:], episode.actions.shape[1:]
