"""The true reward as a function, for envs where it follows from one transition.

EPIC asks about transitions that never happened, which stored rewards cannot answer.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rollscope.episode import Array
from rollscope.learning.episode_sets import EpisodeSet, Transitions, stream_transitions
from rollscope.rewards.model import Reward

NAME = "True reward"


def _pendulum(steps: Transitions) -> Array:
    cosine, sine, speed = steps.states.T
    torque = np.clip(steps.actions.reshape(-1), -2, 2)
    return np.asarray(-(np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001 * torque**2))


def _mountain_car(steps: Transitions) -> Array:
    position, speed = steps.next_states.T
    return np.asarray(100.0 * ((position >= 0.45) & (speed >= 0)) - 0.1 * steps.actions.reshape(-1) ** 2)


def _acrobot(steps: Transitions) -> Array:
    cos1, sin1, cos2, sin2 = steps.next_states.T[:4]
    return np.asarray(-1.0 * (-cos1 - (cos1 * cos2 - sin1 * sin2) <= 1))


_FORMULAS: dict[str, Callable[[Transitions], Array]] = {
    "Pendulum-v1": _pendulum,
    "MountainCarContinuous-v0": _mountain_car,
    "Acrobot-v1": _acrobot,
}


def true_reward(sets: Sequence[EpisodeSet]) -> Reward | None:
    """None unless there is a formula for the env, and it gives the rewards that these episodes were paid."""
    envs = {one.env.id if one.env else "" for one in sets}
    formula = _FORMULAS.get(envs.pop()) if len(envs) == 1 else None
    if formula is None:
        return None
    for one in sets:
        episode = one.episodes[0]
        computed = np.concatenate([formula(steps) for steps in stream_transitions(episode, one.env)])
        if episode.rewards is None or not np.allclose(computed, episode.rewards, atol=1e-3):
            return None
    return Reward(name=NAME, features=lambda steps: formula(steps)[:, None], head=np.array([1.0, 0.0]))
