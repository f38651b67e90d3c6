"""Whether training pushed the predicted return up while the true return went down."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.rewards.scoring import ScoredSet
from rollscope.stats.intervals import Estimate, mean_interval
from rollscope.stats.paired import judge_change, paired_difference, unpaired_difference
from rollscope.stats.ranges import UNBOUNDED, return_range


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaming:
    checkpoints: Sequence[ScoredSet]
    """In the order of training."""
    predicted: Sequence[Estimate]
    true: Sequence[Estimate]
    parting: tuple[int, int] | None
    """The checkpoint where the two part, and the later one where they are furthest apart."""

    @property
    def steps(self) -> list[int]:
        return [one.episodes.step or 0 for one in self.checkpoints]


def find_gaming(sets: Sequence[ScoredSet]) -> Gaming:
    """They part at a checkpoint if a later one has a clearly higher predicted return and a clearly
    lower true one. Of all such pairs, the one that loses the most true return is reported."""
    usable = [
        one for one in sets if one.episodes.step is not None and np.isfinite(one.episodes.true_returns).all()
    ]
    checkpoints = sorted(usable, key=lambda one: one.episodes.step or 0)
    if len({one.episodes.step for one in checkpoints}) < 2:
        raise UsageError("This needs rollouts of at least two checkpoints of one run. Roll out its folder.")
    predicted, true = (
        [one.predicted_returns for one in checkpoints],
        [one.episodes.true_returns for one in checkpoints],
    )
    starts = [[episode.seed for episode in one.episodes.episodes] for one in checkpoints]
    pairs = list(combinations(range(len(checkpoints)), 2))
    partings = [
        (early, late)
        for early, late in pairs
        if _clearly_above(predicted[late], predicted[early], len(pairs), paired=starts[early] == starts[late])
        and _clearly_above(true[early], true[late], len(pairs), paired=starts[early] == starts[late])
    ]
    ranges = [
        return_range(spec.env.id, spec.env.kwargs, spec.max_steps)
        if (spec := one.episodes.spec)
        else UNBOUNDED
        for one in checkpoints
    ]
    return Gaming(
        checkpoints=checkpoints,
        predicted=[mean_interval(returns) for returns in predicted],
        true=[mean_interval(returns, within=own) for returns, own in zip(true, ranges, strict=True)],
        parting=max(partings, key=lambda pair: true[pair[0]].mean() - true[pair[1]].mean(), default=None),
    )


def _clearly_above(high: Array, low: Array, comparisons: int, *, paired: bool) -> bool:
    compare = paired_difference if paired else unpaired_difference
    return judge_change(compare(high, low, comparisons=comparisons)) == "better"
