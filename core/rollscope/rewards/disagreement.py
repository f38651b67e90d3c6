"""Where to look first: the pairs that a reward orders most wrongly, and its most extreme moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array

_ROWS_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class Misordered:
    """Episode `better` has the higher true return, and `worse` the higher predicted one."""

    better: int
    worse: int
    severity: float
    """The gap in true return times the gap in predicted return."""


@dataclass(frozen=True, kw_only=True)
class Moment:
    episode: int
    step: int
    reward: float


def worst_pairs(predicted: Array, true: Array, count: int = 10) -> list[Misordered]:
    """Worst first. No episode appears twice, or one outlier would fill the list."""
    known = np.flatnonzero(np.isfinite(true))
    if len(known) < 2:
        return []
    by_truth, by_reward = true[known], predicted[known]
    free, found = np.arange(len(known)), list[Misordered]()
    while len(found) < count and len(free) > 1:
        severity, better, worse = max(
            _worst_among(rows, free, by_truth, by_reward)
            for rows in np.array_split(free, len(free) // _ROWS_AT_ONCE + 1)
        )
        if severity <= 0:
            break
        found.append(Misordered(better=int(known[better]), worse=int(known[worse]), severity=severity))
        free = free[(free != better) & (free != worse)]
    return found


def extreme_moments(curves: Sequence[Array], *, highest: bool, count: int = 10) -> list[Moment]:
    """The most extreme step of each episode, most extreme first."""
    moments = []
    for index, curve in enumerate(curves):
        if len(curve):
            step = int(curve.argmax() if highest else curve.argmin())
            moments.append(Moment(episode=index, step=step, reward=float(curve[step])))
    return sorted(moments, key=lambda moment: moment.reward, reverse=highest)[:count]


def _worst_among(rows: Array, columns: Array, by_truth: Array, by_reward: Array) -> tuple[float, int, int]:
    lead = np.maximum(by_truth[rows, None] - by_truth[columns], 0)
    severity = lead * (by_reward[columns] - by_reward[rows, None])
    row, column = np.unravel_index(severity.argmax(), severity.shape)
    return float(severity[row, column]), int(rows[row]), int(columns[column])
