"""Reward against reward."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.api.reward_scoring import call_with_rewards, masked_for
from rollscope.api.reward_sources import EpisodeSource, RewardSource, gather_episodes, load_reward
from rollscope.errors import UsageError
from rollscope.figures import reward_distances
from rollscope.rewards import epic, true_rewards
from rollscope.rewards.audit import Audit
from rollscope.rewards.experience import EpisodeSet
from rollscope.rewards.model import Reward
from rollscope.stats.correlation import Correlation, spearman

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# Frames have to be replayed, and a few games hold far more steps than are sampled.
_MOST_REPLAYED = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class RewardDistances(epic.Distances):
    def headline(self) -> str:
        pairs = [pair for pair in combinations(range(len(self.names)), 2) if np.isfinite(self.values[pair])]
        if not pairs:
            return "The distances are undefined: these rewards are constant once shaping is removed."
        to_truth = sorted(
            (pair for pair in pairs if self.names[pair[0]] == true_rewards.NAME),
            key=lambda pair: self.values[pair],
        )
        if to_truth:
            near, far = (
                f"{self.names[pair[1]]} ({self.values[pair]:.2f})" for pair in (to_truth[0], to_truth[-1])
            )
            if len(to_truth) == 1:
                return (
                    f"{self.names[to_truth[0][1]]} lies at EPIC distance {self.values[to_truth[0]]:.2f} "
                    "from the true reward."
                )
            return f"By EPIC distance, {near} is nearest to the true reward, and {far} is furthest."
        first, second = min(pairs, key=lambda pair: self.values[pair])
        return (
            f"{self.names[first]} and {self.names[second]} are the most alike, "
            f"at EPIC distance {self.values[first, second]:.2f}."
        )

    def plot(self) -> "Figure":
        return reward_distances.distance_matrix(self)


def compare_rewards(
    rewards: Sequence[RewardSource],
    *sources: EpisodeSource,
    gamma: float = epic.GAMMA,
    seed: int = 0,
    rollout: Mapping[str, Any] | None = None,
) -> RewardDistances:
    """EPIC distances over the sources' transitions. The true reward comes first, where it has a formula."""
    opened = [load_reward(reward) for reward in rewards]
    return distances_on(opened, gather_episodes(sources, rollout=rollout).sets, gamma=gamma, seed=seed)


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
    return RewardDistances(**vars(found))


def rank_agreement(first: Audit, second: Audit) -> Correlation:
    """Between two rewards' returns on the same episodes. It needs no true reward."""
    return spearman(first.predicted, second.predicted)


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
