"""Which episodes are preferred to which. A ranking is an array of (worse, better) index pairs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rollscope.episode import Array
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.reward_files.preferences import read_preferences
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.rewards.options import Ranking

MIN_EPISODES = 3
_MOST_PAIRS = 2_000_000
_HELD_OUT_SHARE = 0.2
_FEWEST_TO_HOLD_OUT_EPISODES = 20


def merits(sets: Sequence[EpisodeSet], rank_by: Ranking) -> Array:
    """A number for each episode, higher for better."""
    for episodes in sets:
        if rank_by == "step" and episodes.step is None:
            raise UsageError(
                f"{episodes.name} has no training step to rank it by. Leave it out, or rank by return."
            )
        if rank_by == "return" and np.isnan(episodes.true_returns).any():
            raise UsageError(
                f"{episodes.name} has no true rewards to rank it by. Rank by step or by labels, or use D-REX."
            )
    columns = [
        one.true_returns if rank_by == "return" else np.full(len(one.episodes), one.step) for one in sets
    ]
    return np.concatenate(columns).astype(np.float64)


def pairs_by_merit(merit: Array, rng: np.random.Generator, *, gap: float = 0.0) -> Array:
    """Every pair whose merits differ, by at least `gap`; a random two million where there are more.
    Tied episodes make no pair."""
    _check_enough(count := len(merit))
    flat = (
        np.arange(count**2) if count**2 <= 2 * _MOST_PAIRS else rng.integers(count**2, size=2 * _MOST_PAIRS)
    )
    worse, better = np.divmod(flat, count)
    difference = merit[better] - merit[worse]
    pairs = np.column_stack([worse, better])[(difference > 0) & (difference >= gap - 1e-9)]
    if not len(pairs):
        raise UsageError(
            f"All {count} episodes are tied, at {merit[0]:g}, so there is no ranking to learn from. "
            "Add episodes of better and worse policies, or use D-REX, which ranks by injected noise."
        )
    return pairs


def pairs_by_labels(sets: Sequence[EpisodeSet], path: Path) -> Array:
    """A label names a checkpoint by its step or a source by its name, which stands for all of its
    episodes, or one episode as `name#index`."""
    named: dict[str, list[int]] = {}
    first = 0
    for episodes in sets:
        names = {episodes.name, episodes.source, Path(episodes.source).stem}
        if episodes.step is not None:
            names.add(str(episodes.step))
        for name in set(map(_plain, names)):
            for index in range(len(episodes.episodes)):
                named.setdefault(name, []).append(first + index)
                named.setdefault(f"{name}#{index}", []).append(first + index)
        first += len(episodes.episodes)
    _check_enough(first)
    preferences = [(_plain(worse), _plain(better)) for worse, better in read_preferences(path)]
    if missing := sorted({name for pair in preferences for name in pair} - named.keys()):
        offered = ", ".join(str(one.name if one.step is None else one.step) for one in sets[:12])
        raise MismatchError(
            f"{path} names {', '.join(missing[:12])}, which no source matches. The sources are {offered}. "
            "Add the missing rollouts, or delete those rows."
        )
    pairs = [(a, b) for worse, better in preferences for a in named[worse] for b in named[better] if a != b]
    if not pairs:
        raise UsageError(f"{path} compares each episode only with itself. Label pairs of different episodes.")
    return np.array(pairs)


def split_pairs(pairs: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Training and held-out pairs. With enough episodes, each held-out pair has an episode that
    training never sees; with few, whole pairs are held out instead."""
    episodes = np.unique(pairs)
    if len(episodes) >= _FEWEST_TO_HOLD_OUT_EPISODES:
        unseen = rng.choice(episodes, round(len(episodes) * _HELD_OUT_SHARE / 2), replace=False)
        held = np.isin(pairs, unseen).any(axis=1)
        if not held.all():
            return pairs[~held], pairs[held]
    distinct, group = np.unique(np.sort(pairs, axis=1), axis=0, return_inverse=True)
    if len(distinct) < 2:
        raise UsageError("There is only one preference, so none can be held out. Add more.")
    held = np.isin(
        group.ravel(), rng.permutation(len(distinct))[: max(1, round(len(distinct) * _HELD_OUT_SHARE))]
    )
    return pairs[~held], pairs[held]


def _check_enough(count: int) -> None:
    if count < MIN_EPISODES:
        raise UsageError(f"A ranking needs at least {MIN_EPISODES} episodes, not {count}. Add more.")


def _plain(name: str) -> str:
    """`00200` and `200` are one checkpoint: a spreadsheet drops the zeros."""
    whole, mark, index = name.strip().partition("#")
    return (str(int(whole)) if whole.isdecimal() else whole) + mark + index
