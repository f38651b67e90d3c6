"""A critic's value estimates against the discounted returns that followed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rollscope.episode import Array, Episode

LARGEST_BOOTSTRAP_WEIGHT = 0.05


@dataclass(frozen=True, kw_only=True)
class Critic:
    """What a value estimate was trained to predict."""

    gamma: float
    reward_scale: float = 1.0
    reward_clip: float | Literal["sign"] | None = None
    caveat: str | None = None


def discounted_returns(episode: Episode, critic: Critic) -> Array:
    """G[t] = r[t] + γ·G[t+1], [T], in the critic's units.

    G[T] is 0 after a termination. After a time limit the task would have gone on, so G[T] is the
    critic's value of the last observation.
    """
    assert episode.rewards is not None
    rewards = episode.rewards * critic.reward_scale
    if critic.reward_clip == "sign":
        rewards = np.sign(episode.rewards) * critic.reward_scale
    elif critic.reward_clip is not None:
        rewards = np.clip(rewards, -critic.reward_clip, critic.reward_clip)
    following = 0.0 if episode.terminated else episode.final_value or 0.0
    returns = np.empty(episode.length)
    for step, reward in reversed(list(enumerate(rewards.tolist()))):
        following = returns[step] = reward + critic.gamma * following
    return returns


def observed_steps(episode: Episode, gamma: float) -> Array:
    """bool [T]: steps whose return was really seen.

    Close to a time limit the return is mostly the critic's own guess, which would flatter it.
    """
    if episode.terminated:
        return np.ones(episode.length, dtype=bool)
    observed: Array = gamma ** np.arange(episode.length, 0, -1) <= LARGEST_BOOTSTRAP_WEIGHT
    return observed
