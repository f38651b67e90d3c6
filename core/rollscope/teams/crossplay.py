"""Cross-play: which seat a guest takes, and how much of a team's skill survives it."""

from itertools import pairwise
from typing import Literal

import numpy as np

from rollscope.episode import Array
from rollscope.stats.intervals import Estimate, student_interval
from rollscope.stats.paired import paired_difference

Verdict = Literal["coordination", "convention", "unclear", "unlearned"]
MOST_KEPT_BY_CONVENTION = 0.9
"""Teams that keep less of their gain than this, with a guest, rely on private conventions."""


def guest_seats(agents: int, seeds: range) -> dict[int, range]:
    """The episodes that a guest plays in each seat.

    A pair needs only the second seat: the mirrored cell of the matrix has the other mix.

    >>> guest_seats(2, range(5)), guest_seats(3, range(10, 17))
    ({1: range(0, 5)}, {0: range(10, 12), 1: range(12, 14), 2: range(14, 17)})
    """
    seats = [1] if agents == 2 else list(range(agents))
    cuts = [len(seeds) * place // len(seats) for place in range(len(seats) + 1)]
    return {
        seat: seeds[start:stop]
        for seat, (start, stop) in zip(seats, pairwise(cuts), strict=True)
        if stop > start
    }


def share_kept(own: Array, mixed: Array, floor: Array) -> Estimate | None:
    """(mixed - floor) / (own - floor) of the means, where each array has one return per start state.

    The interval is the delta method's for a ratio of paired means. None unless `own` is clearly above
    `floor`, since the ratio then means nothing.
    """
    gain, left = own - floor, mixed - floor
    gained = paired_difference(own, floor)
    if gained.low is None or gained.low <= 0:
        return None
    share = float(np.mean(left)) / gained.value
    return student_interval(share + (left - share * gain) / gained.value)


def verdict_of(kept: Estimate | None) -> Verdict:
    if kept is None or kept.low is None or kept.high is None:
        return "unlearned"
    if kept.low >= MOST_KEPT_BY_CONVENTION:
        return "coordination"
    return "convention" if kept.high < MOST_KEPT_BY_CONVENTION else "unclear"
