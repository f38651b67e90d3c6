"""Checks that every reader makes of a file's entries. A bad one is named and left out."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.demonstrations.lazy_arrays import LazyArray
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations, Rewards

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
            episodes.append(_like(read(entry), episodes[0] if episodes else None))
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
    array: Any = values if isinstance(values, LazyArray) else np.asarray(values)
    if array.dtype.kind not in "fiub" or not array.ndim:
        raise ValueError(f"its {what} are not a list of numbers")
    if 0 in array.shape:
        raise ValueError(f"it has no {what}")
    if array.dtype.kind == "f" and not _is_finite(array):
        raise ValueError(f"some of its {what} are not finite")
    checked: Array = array
    return checked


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


def _is_finite(array: Any) -> bool:
    return isinstance(array, LazyArray) or bool(np.isfinite(array).all())


def _like(episode: Demonstration, first: Demonstration | None) -> Demonstration:
    if first is not None and _sizes(episode) != _sizes(first):
        raise ValueError("its observations or actions differ in size from the first episode's")
    return episode


def _sizes(episode: Demonstration) -> tuple[object, object]:
    return None if episode.observations is None else episode.observations.shape[1:], episode.actions.shape[1:]
