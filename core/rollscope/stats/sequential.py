"""Intervals that may be looked at again and again, and the looks at which they are.

The looks are fixed in advance and share the risk equally, so their intervals hold together, whichever one
ends the run. Stopping early favours a sample that has not yet met a rare failure, so each interval also
allows for one more episode that is far worse, or far better, than any so far.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rollscope.stats.intervals import RATE, UNBOUNDED, Estimate, Range, stretched_interval
from rollscope.stats.paired import paired_difference

FIRST_LOOK = 20
_FIRST_LOOK_UNBOUNDED = 64
"""By then, what happens in one episode of twenty has been seen 96% of the time."""


def planned_looks(cap: int, first: int = FIRST_LOOK) -> list[int]:
    """After how many episodes to look. Each doubles the one before, and the last is the cap.

    >>> planned_looks(1000), planned_looks(200), planned_looks(25)
    ([20, 40, 80, 160, 320, 640, 1000], [20, 40, 80, 200], [25])
    """
    doubling = (first << times for times in range(cap.bit_length()))
    return [*(count for count in doubling if 1.5 * count <= cap), cap]


def first_look(within: Range) -> int:
    return FIRST_LOOK if math.isfinite(within.width) else _FIRST_LOOK_UNBOUNDED


def guarded_mean(
    scores: ArrayLike, *, confidence: float = 0.95, looks: int = 1, within: Range = UNBOUNDED
) -> Estimate:
    """The mean, with an interval that holds at all `looks` together. For a rate, Clopper and Pearson's.

    >>> found = guarded_mean([500] * 20, looks=5, within=Range(1, 500))
    >>> round(found.low), found.high
    (384, 500.0)
    """
    sample = np.asarray(scores, dtype=float)
    within = within.holding(sample)
    return stretched_interval(sample, 1 - (1 - confidence) / looks, _unseen(sample, within), within)


def guarded_difference(
    new: ArrayLike,
    reference: ArrayLike,
    *,
    confidence: float = 0.95,
    comparisons: int = 1,
    looks: int = 1,
    within: Range = UNBOUNDED,
) -> Estimate:
    """The mean of `new - reference`, seed by seed. The intervals of all `comparisons` hold at all `looks`.

    Equal differences do not prove equality:

    >>> round(guarded_difference([500] * 20, [500] * 20, within=Range(1, 500)).low)
    -84
    """
    ours, theirs = np.asarray(new, dtype=float), np.asarray(reference, dtype=float)
    within, differences = within.holding([ours, theirs]), ours - theirs
    lowest, highest = -within.width, within.width
    if not within.piles or math.isinf(within.width):
        (our_worst, our_best), (their_worst, their_best) = _unseen(ours, within), _unseen(theirs, within)
        # Either side may be the one to surprise, and any pair might have gone as far the other way.
        widest = float(np.abs(differences).max())
        lowest = min(our_worst - theirs.mean(), ours.mean() - their_best, -widest)
        highest = max(our_best - theirs.mean(), ours.mean() - their_worst, widest)
    possible = Range(-within.width, within.width)
    risk = (1 - confidence) / (comparisons * looks)
    return stretched_interval(differences, 1 - risk, (lowest, highest), possible)


def paired_change(
    new: ArrayLike,
    reference: ArrayLike,
    *,
    confidence: float = 0.95,
    comparisons: int = 1,
    looks: int = 0,
    within: Range = UNBOUNDED,
) -> Estimate:
    """The mean of `new - reference`. With no `looks`, the number of episodes was fixed in advance.

    Student's interval then serves, except for a rate, and where no pair differs.
    """
    is_rate = within == RATE and np.isin(np.append(new, reference), (0, 1)).all()
    if not (looks or is_rate or np.array_equal(new, reference)):
        return paired_difference(new, reference, confidence=confidence, comparisons=comparisons)
    return guarded_difference(
        new, reference, confidence=confidence, comparisons=comparisons, looks=looks or 1, within=within
    )


def score_size(scores: ArrayLike) -> float:
    """A yardstick for scores of unknown range: their mean's size or twice their spread, whichever is more."""
    sample = np.asarray(scores, dtype=float)
    return max(abs(float(sample.mean())), 2 * float(np.ptp(sample)))


def is_decided(difference: Estimate, tolerance: float = 0.0) -> bool:
    """Whether it is shown to be a drop of more than `tolerance`, or shown not to be."""
    low, high = difference.low, difference.high
    return low is not None and high is not None and not low <= -tolerance <= high


def is_within(estimate: Estimate, precision: float) -> bool:
    """Whether both ends of the interval lie this close to the value."""
    if estimate.low is None or estimate.high is None:
        return False
    return max(estimate.value - estimate.low, estimate.high - estimate.value) <= precision


def _unseen(scores: NDArray[np.float64], within: Range) -> tuple[float, float]:
    """How bad and how good an episode of a kind that has not turned up yet is taken to be."""
    if math.isfinite(within.width):
        return within.low, within.high
    # A small sample can miss failures that are not even rare.
    mean, reach = (
        float(scores.mean()),
        score_size(scores) * min(max(3 * _FIRST_LOOK_UNBOUNDED / len(scores), 1), 3),
    )
    return max(mean - reach, within.low), min(mean + reach, within.high)
