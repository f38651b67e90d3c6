"""What a reward makes of episodes."""

from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.errors import MismatchError
from rollscope.learning.episode_sets import EpisodeSet, stream_transitions
from rollscope.rewards.model import Reward
from rollscope.specs import EnvSpec

# A band needs only the spread, and a posterior may have thousands of samples.
_BAND_HEADS = 32


@dataclass(frozen=True, kw_only=True, eq=False)
class EpisodeScore:
    rewards: Array
    """[T], after the transform."""
    feature_sums: Array
    """[F]."""
    sampled_returns: Array | None = None
    """[K]: the return under each member, mask or posterior sample, held for the whole episode."""
    spread: Array | None = None
    """[T]: the standard deviation between those at each step, once each one's mean is removed."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoredSet:
    episodes: EpisodeSet
    scores: tuple[EpisodeScore, ...]

    @property
    def predicted_returns(self) -> Array:
        return np.array([score.rewards.sum() for score in self.scores])


def score_episode(reward: Reward, episode: Episode, env: EnvSpec | None) -> EpisodeScore:
    """One pass over the trunk. Only its features, a few numbers a step, outlive their frames."""
    blocks = [reward.features(steps) for steps in stream_transitions(episode, env)]
    features = np.concatenate(blocks) if blocks else np.zeros((0, len(reward.head) - 1))
    if not np.isfinite(features).all():
        raise MismatchError(
            f"{reward.name} gives NaN on an episode whose observations are not finite. Leave it out."
        )
    rewards, sums, heads = reward.from_features(features), features.sum(axis=0), reward.sample_heads
    if heads is None or not blocks:
        return EpisodeScore(
            rewards=rewards, feature_sums=sums, sampled_returns=None if heads is None else heads[:, 0] * 0
        )
    if reward.transform == "raw":
        returns = heads @ np.append(sums, len(features))
    else:
        pieces = np.array_split(features, len(features) // 512 + 1)
        returns = np.sum([reward.under_heads(piece, heads).sum(axis=0) for piece in pieces], axis=0)
    curves = reward.under_heads(features, heads[:: -(-len(heads) // _BAND_HEADS)])
    spread = (curves - curves.mean(axis=0)).std(axis=1)
    return EpisodeScore(rewards=rewards, feature_sums=sums, sampled_returns=returns, spread=spread)


def score_set(reward: Reward, episodes: EpisodeSet) -> ScoredSet:
    reward.check_fits(episodes)
    scores = tuple(score_episode(reward, episode, episodes.env) for episode in episodes.episodes)
    return ScoredSet(episodes=episodes, scores=scores)
