"""What kind of number each name in an env's `info` is, and which of them add up to the reward."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Literal

import numpy as np

from rollscope.episode import Array, Episode

Kind = Literal["running total", "setting", "reward", "cost", "success", "speed", "state", "mishap"]
LEFT_OVER = "left over"
# The first that fits counts: `cost_limit` is no cost, and `reward_dist` is no distance.
_WORDS: dict[Kind, str] = {
    "running total": "total cumulative cum cumul accumulated running episode episodic ep return far",
    "setting": "limit threshold budget scale weight coef coefficient remaining left max min best mean avg",
    "reward": "reward rewards rew rwd bonus shaping terms components",
    "cost": "cost costs penalty penalties",
    "success": "success successful succeeded solved",
    "speed": "velocity vel speed",
    "state": "distance dist position pos angle height error lives frame score step steps",
    "mishap": "collision collisions collided crash crashes crashed violation violations violated fail failed "
    "failure fell fallen timeout unsafe",
}
_BAD = f"{_WORDS['cost']} error distance dist {_WORDS['mishap']}"
_NOT_BAD = "reward rewards rew rwd origin start traveled travelled covered walked moved total no free "
_NOT_BAD += "obstacle hazard wall x y z"
_ROUNDING = 1e-5


@lru_cache(maxsize=4096)
def _words(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    """
    >>> [kind_of(name) for name in ("reward_dist", "goalDistance", "episode.cost", "terms.alive", "grip")]
    ['reward', 'state', 'running total', 'reward', None]
    """
    return next((kind for kind, words in _WORDS.items() if not _words(name).isdisjoint(words.split())), None)


def is_summed(name: str) -> bool:
    return kind_of(name) in ("reward", "cost")


def sounds_bad(name: str) -> bool:
    """
    >>> [sounds_bad(name) for name in ("total_cost", "goal_distance", "distance_from_origin", "reward_dist")]
    [True, True, False, False]
    """
    words = _words(name) - ({"total"} if _words(name).isdisjoint(("distance", "dist")) else set())
    return not words.isdisjoint(_BAD.split()) and words.isdisjoint(_NOT_BAD.split())


def exact_terms(episode: Episode) -> dict[str, Array]:
    """Two or more numbers that add up to the reward at every step, each with the sign that it enters by."""
    rewards, columns = episode.rewards, _possible_terms(episode)
    if rewards is None or not rewards.any():
        return {}
    for pool in _pools(columns):
        table = np.array([columns[name] for name in pool])
        for signs in _signs(pool, table, rewards):
            slack = _ROUNDING * (np.abs(signs) @ np.abs(table)) + 1e-9
            if np.count_nonzero(signs) > 1 and (np.abs(signs @ table - rewards) <= slack).all():
                return {name: sign * columns[name] for name, sign in zip(pool, signs, strict=True) if sign}
    return {}


def reward_terms(episode: Episode) -> dict[str, Array]:
    """Parts that add up to the reward. Where those named as rewards explain only most of it, the rest is
    `LEFT_OVER`. Where they do not, as when the env weights them afterwards, there are none."""
    if (exact := exact_terms(episode)) or episode.rewards is None:
        return exact
    named = {name: values for name, values in _possible_terms(episode).items() if kind_of(name) == "reward"}
    rest = episode.rewards - sum(named.values())
    size = min(np.abs(episode.rewards).sum(), sum(np.abs(values).sum() for values in named.values()))
    return named | {LEFT_OVER: rest} if 0 < np.abs(rest).sum() < size / 2 else {}


def may_be_term(name: str, values: Array) -> bool:
    return values.dtype != bool and kind_of(name) in ("reward", "cost", "mishap", None)


def _possible_terms(episode: Episode) -> dict[str, Array]:
    columns = {
        name: np.ma.filled(values, 0)
        for name, values in (episode.info or {}).items()
        if may_be_term(name, values)
    }
    return {name: values for name, values in columns.items() if np.isfinite(values).all()}


def _pools(columns: Mapping[str, Array]) -> Iterator[list[str]]:
    """Names that may belong together, the likeliest first."""
    parents = dict.fromkeys(name.rpartition(".")[0] for name in columns if "." in name)
    pools = [
        *([name for name in columns if name.startswith(f"{parent}.")] for parent in parents),
        [name for name in columns if kind_of(name) == "reward"],
        [name for name in columns if is_summed(name)],
        sorted(columns, key=lambda name: not is_summed(name)),
    ]
    return (pool for place, pool in enumerate(pools) if len(pool) > 1 and pool not in pools[:place])


def _signs(names: list[str], table: Array, rewards: Array) -> Iterator[Array]:
    """Guesses of 1, -1 or 0 for each row: all added, then costs taken off, then whatever fits."""
    yield np.ones(len(names))
    yield np.array([-1.0 if kind_of(name) == "cost" else 1.0 for name in names])
    # A copy of the reward, or of another row, would take a share of the fit.
    seen, distinct = [rewards, np.zeros_like(rewards)], []
    for place, row in enumerate(table):
        if not (np.abs(np.abs(seen) - np.abs(row)) <= _ROUNDING * np.abs(row)).all(axis=1).any():
            seen.append(row)
            distinct.append(place)
    if 1 < len(distinct) < len(rewards):
        signs = np.zeros(len(names))
        signs[distinct] = np.linalg.lstsq(table[distinct].T, rewards)[0].round().clip(-1, 1)
        yield signs
