"""Reward against reward."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from rollscope.errors import UsageError
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.rewards import epic, true_rewards
from rollscope.rewards.api.scoring import call_with_rewards, masked_for
from rollscope.rewards.charts import distances as reward_distances
from rollscope.rewards.model import Reward
from rollscope.views.display import Displayed

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

# Frames have to be replayed, and a few games hold far more steps than are sampled.
_MOST_REPLAYED = 8


@dataclass(frozen=True, eq=False, repr=False)
class RewardDistances(Displayed):
    """EPIC distances, which ignore shaping and scale."""

    _found: epic.Distances

    @property
    def notes(self) -> list[str]:
        return [
            "0 is the same up to shaping and scale, 0.71 is unrelated and 1 is opposite. "
            f"From {self._found.transitions:,} transitions, with γ = {self._found.gamma}."
        ]

    def headline(self) -> str:
        names, values = self._found.names, self._found.values
        pairs = sorted((pair for pair in self._pairs() if np.isfinite(values[pair])), key=values.__getitem__)
        if not pairs:
            return "The distances are undefined: these rewards are constant once shaping is removed."
        to_truth = [(names[pair[1]], values[pair]) for pair in pairs if names[pair[0]] == true_rewards.NAME]
        if len(to_truth) == 1:
            return "{} lies at EPIC distance {:.2f} from the true reward.".format(*to_truth[0])
        if to_truth:
            near, far = (f"{name} ({value:.2f})" for name, value in (to_truth[0], to_truth[-1]))
            return f"By EPIC distance, {near} is nearest to the true reward, and {far} is furthest."
        first, second = pairs[0]
        return (
            f"{names[first]} and {names[second]} are the most alike, "
            f"at EPIC distance {values[first, second]:.2f}."
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each pair of rewards, with a 95% bootstrap interval over the transitions."""
        import pandas as pd

        found = self._found
        return pd.DataFrame(
            {
                "first": found.names[pair[0]],
                "second": found.names[pair[1]],
                "distance": found.values[pair],
                "distance_low": found.low[pair],
                "distance_high": found.high[pair],
            }
            for pair in self._pairs()
        )

    def plot(self) -> "Figure":
        return reward_distances.distance_matrix(self._found)

    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self._found.names)), 2))


def distances_on(
    rewards: Sequence[Reward], sets: Sequence[EpisodeSet], *, gamma: float = epic.GAMMA, seed: int = 0
) -> RewardDistances:
    for reward in rewards:
        for one in sets:
            reward.check_fits(one)
    if len({(one.observation_shape, one.episodes[0].actions.shape[1:]) for one in sets}) > 1:
        raise UsageError(
            "These episodes differ in their observations or actions. Compare rewards on one env."
        )
    if sets[0].episodes[0].observations is None:
        single = [replace(one, episodes=[episode]) for one in sets for episode in one.episodes]
        sets = single[:: -(-len(single) // _MOST_REPLAYED)]
    found = call_with_rewards(_distances, [masked_for(reward, sets) for reward in rewards], sets, gamma, seed)
    return RewardDistances(found)


def _distances(
    rewards: Sequence[Reward], sets: Sequence[EpisodeSet], gamma: float, seed: int
) -> epic.Distances:
    true = true_rewards.true_reward(sets)
    compared = [*([true] if true else []), *rewards]
    if len(compared) < 2:
        raise UsageError(
            "This env's true reward has no formula here, so a distance needs two rewards. Add another."
        )
    rng = np.random.default_rng(seed)
    return epic.epic_distances(compared, epic.sample_transitions(sets, rng), rng, gamma)
