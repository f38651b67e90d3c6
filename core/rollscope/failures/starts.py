"""Short rules about how an episode starts that predict how it ends.

A rule is the best of thousands, so it fits the episodes that it came from even where there is no pattern.
It is claimed only once it has held on fresh seeds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.failures.endings import round_between
from rollscope.failures.known_envs import KnownEnv
from rollscope.wording import counted

FEWEST_FOR_A_RULE = 3
_LEVEL = 0.05
_FIRST_STEPS, _MOST_CUTS = 3, 80
_LATER_COST = 3.0
"""In log-likelihood. What the first steps reveal is used only where it says clearly more than the start."""


class StartFeatures:
    """The first observation, and how it has changed after the first few steps, which shows a hidden push."""

    def __init__(self, episodes: Sequence[Episode], known: KnownEnv | None) -> None:
        self._angles = known.angles if known else {}
        self._steps = min(_FIRST_STEPS, min(episode.length for episode in episodes) // 4)
        self._hidden = [place for place, name in enumerate(known.names if known else ()) if not name]

    def names(self, observed: Sequence[str]) -> list[str]:
        first = [*(name for place, name in enumerate(observed) if place not in self._hidden), *self._angles]
        changes = [f"change in {name} over the first {counted(self._steps, 'step')}" for name in first]
        return [*first, *(changes if self._steps else ())]

    def of(self, episodes: Sequence[Episode]) -> Array:
        """[episodes, features]"""
        first = self._at(episodes, 0)
        if not self._steps:
            return first
        change = self._at(episodes, self._steps) - first
        angles = change[:, change.shape[1] - len(self._angles) :]
        angles[:] = (angles + np.pi) % (2 * np.pi) - np.pi
        return np.hstack([first, change])

    def costs(self, count: int) -> Array:
        return np.repeat([0, _LATER_COST], count // 2) if self._steps else np.zeros(count)

    def _at(self, episodes: Sequence[Episode], step: int) -> Array:
        seen = [one.observations[min(step, one.length)] for one in episodes if one.observations is not None]
        values = np.nan_to_num(np.array(seen, dtype=np.float32)).astype(float)
        angles = [np.arctan2(values[:, sine], values[:, cosine]) for cosine, sine in self._angles.values()]
        return np.column_stack([np.delete(values, self._hidden, axis=1), *angles])


@dataclass(frozen=True)
class Condition:
    feature: int
    low: float
    high: float
    outside: bool = False
    name: str = ""

    def holds(self, features: Array) -> Array:
        values = features[:, self.feature]
        return np.asarray(((values > self.low) & (values < self.high)) != self.outside)

    def __str__(self) -> str:
        name = self.name
        if self.outside:
            return f"{name} is outside {self.low:g} to {self.high:g}"
        if math.isinf(self.low):
            return f"{name} is below {self.high:g}"
        if math.isinf(self.high):
            return f"{name} is above {self.low:g}"
        return f"{name} is between {self.low:g} and {self.high:g}"


@dataclass(frozen=True)
class Tally:
    """How many episodes met a rule and how many did not, and how many of each ended as it predicts."""

    hits_inside: int
    inside: int
    hits_outside: int
    outside: int

    @classmethod
    def of(cls, rule: Sequence[Condition], features: Array, hits: Array) -> "Tally":
        met = meets(rule, features)
        return cls(int(hits[met].sum()), int(met.sum()), int(hits[~met].sum()), int((~met).sum()))

    @property
    def p_value(self) -> float:
        """Fisher's exact test, one-sided.

        >>> round(Tally(3, 4, 1, 4).p_value * 70)
        17
        """
        hits, total = self.hits_inside + self.hits_outside, self.inside + self.outside
        as_many = range(self.hits_inside, min(hits, self.inside) + 1)
        ways = sum(math.comb(self.inside, k) * math.comb(self.outside, hits - k) for k in as_many)
        return ways / math.comb(total, hits)

    def confirms(self, rules_checked: int) -> bool:
        return self.p_value <= _LEVEL / rules_checked


def meets(rule: Sequence[Condition], features: Array) -> Array:
    return np.asarray(np.all([np.ones(len(features), bool), *(one.holds(features) for one in rule)], axis=0))


def find_rule(features: Array, hits: Array, costs: Array | None = None) -> tuple[Condition, ...]:
    """One or two conditions under which hits are more common, or none if no rule is worth its length."""
    varied: list[int] = np.flatnonzero(np.ptp(features, axis=0)).tolist()
    if min(hits.sum(), (~hits).sum()) < FEWEST_FOR_A_RULE or not varied:
        return ()
    prices = math.log(len(varied)) + (np.zeros(features.shape[1]) if costs is None else costs)

    def best_beside(*others: Condition) -> tuple[Condition, ...]:
        met = meets(others, features)
        found = [_best_condition(place, features[met, place], hits, met, prices[place]) for place in varied]
        worth, condition = max(found, key=lambda pair: pair[0])
        return (condition,) if condition and worth > 0 else ()

    first = best_beside()
    second = first and best_beside(*first)
    # The first was placed without knowing the second.
    return (*best_beside(*second), *second) if second else first


def _best_condition(
    feature: int, values: Array, hits: Array, met: Array, price: float
) -> tuple[float, Condition | None]:
    """Among the episodes that have `met` the other conditions. It is worth its gain, less its price."""
    levels, level_of = np.unique(values, return_inverse=True)
    counts, hit_counts = np.bincount(level_of), np.bincount(level_of, hits[met])
    # The best cut never lies between two levels with the same rate.
    cuts = np.flatnonzero(np.diff(hit_counts / counts)) + 1
    if not len(cuts):
        return 0, None
    cuts = cuts[np.unique(np.linspace(0, len(cuts) - 1, _MOST_CUTS).round().astype(int))]
    edges = np.array([0, *cuts, len(levels)])
    starts, stops = np.triu_indices(len(edges), 1)
    sizes, found = (np.append(0, np.cumsum(one))[edges] for one in (counts, hit_counts))
    inside, hits_inside = sizes[stops] - sizes[starts], found[stops] - found[starts]
    cut_count = (starts > 0).astype(int) + (stops < len(edges) - 1)
    cost = price + 0.75 * math.log(len(hits)) * cut_count + _gain(sizes[-1], found[-1], hits)
    # What lies outside a range that reaches one end is itself such a range.
    outside = np.where(cut_count == 2, _gain(sizes[-1] - inside, found[-1] - hits_inside, hits), 0)
    worth = np.array([_gain(inside, hits_inside, hits), outside]) - cost
    is_outside, best = np.unravel_index(worth.argmax(), worth.shape)
    low, high = edges[starts[best]], edges[stops[best]]
    return float(worth.max()), Condition(
        feature,
        round_between(levels[low - 1], levels[low]) if low else -math.inf,
        round_between(levels[high - 1], levels[high]) if high < len(levels) else math.inf,
        bool(is_outside),
    )


def _gain(inside: Array, hits_inside: Array, hits: Array) -> Array:
    """The log-likelihood that a higher rate inside gains over one rate for all."""
    from scipy.special import xlogy

    def fit(hit: Array, count: Array) -> Array:
        return np.asarray(xlogy(hit, hit) + xlogy(count - hit, count - hit) - xlogy(count, count))

    total, count = hits.sum(), np.array(len(hits))
    gain = fit(hits_inside, inside) + fit(total - hits_inside, count - inside) - fit(total, count)
    return np.where(hits_inside * count > total * inside, gain, 0)
