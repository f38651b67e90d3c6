"""The moment at which a failing episode leaves the good ones, and does not come back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rollscope.episode import Array, Episode

FEWEST_GOOD, _MOST_GOOD = 4, 200
_MOST_STATES, _MOST_HELD_OUT = 8000, 1000
_USUAL = (0.99, 0.95, 0.9)
"""Shares of the good states that count as usual. Each is tried if the one before shows nothing."""
_RETURN_WEIGHT = 2
"""A step back among the good ones cancels this many steps away from them."""


class Parting(NamedTuple):
    step: int
    words: str
    """What it does there, before the name of those that it is compared with."""


def find_parting(episode: Episode, good: Sequence[Episode]) -> Parting | None:
    """From here on its states are mostly unlike any of theirs. Failing that, it has been paid less than they.

    States are matched at any step, because two good gaits soon fall out of phase.
    """
    if len(good := good[:_MOST_GOOD]) < FEWEST_GOOD:
        return None
    strange = list[Array]() if episode.observations is None else list(_is_strange(episode, good))
    for step in map(_start_of_last_spell, strange):
        if step is not None and step < episode.length:
            return Parting(step, "Leaves" if step else "Starts unlike")
    step = _start_of_last_spell(_is_behind(episode, good))
    return None if step is None else Parting(step, "Falls behind")


def _start_of_last_spell(is_away: Array) -> int | None:
    """The step from which the evidence of being away, summed to the end, is greatest."""
    evidence = np.cumsum(np.where(is_away, 1, -_RETURN_WEIGHT)[::-1])[::-1]
    step = int(evidence.argmax())
    return step if evidence[step] > 0 else None


def _is_strange(episode: Episode, good: Sequence[Episode]) -> Array:
    """[shares, T + 1]. Further from the good episodes' states than other good episodes usually go."""
    held_out, known = _states(good[::4], _MOST_HELD_OUT), _states([*good[1::4], *good[2::4], *good[3::4]])
    own = _states([episode], episode.length + 1)
    spread = np.maximum(known.std(axis=0), 1e-3 * np.vstack([known, own]).std(axis=0))
    centre, spread = known.mean(axis=0), np.where(spread > 0, spread, 1)
    known = (known - centre) / spread
    sizes = (known**2).sum(axis=1)

    def distances(states: Array) -> Array:
        parts = np.array_split((states - centre) / spread, len(states) // 500 + 1)
        return np.concatenate(
            [(sizes - 2 * one @ known.T).min(axis=1) + (one**2).sum(axis=1) for one in parts]
        )

    return np.asarray(distances(own) > np.quantile(distances(held_out), _USUAL)[:, None] + 1e-6)


def _states(episodes: Sequence[Episode], most: int = _MOST_STATES) -> Array:
    states = np.concatenate([one.observations for one in episodes if one.observations is not None])
    if len(states) > most:
        states = np.random.default_rng(0).choice(states, most, replace=False)
    return np.asarray(np.clip(states, -1e9, 1e9), dtype=float)


def _is_behind(episode: Episode, good: Sequence[Episode]) -> Array:
    """[T]. Paid less so far than nearly every good episode. One that has ended keeps its return."""
    steps = np.arange(episode.length)
    own, *theirs = (
        np.cumsum(one.rewards)[np.minimum(steps, one.length - 1)]
        for one in (episode, *good)
        if one.rewards is not None
    )
    return np.asarray(own < np.quantile(theirs, 0.05, axis=0, method="lower") - 1e-9)
