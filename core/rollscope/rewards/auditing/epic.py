"""EPIC distance (Gleave, Dennis, Legg, Russell and Leike, 2021), which ignores shaping and scale.

Each reward is made canonical, C(s, a, s') = R(s, a, s') + γ·E R(s', A, S') - E R(s, A, S'), up to a
constant. The distance is sqrt((1 - ρ) / 2) for the Pearson correlation ρ of two canonical rewards.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.learning.episode_sets import EpisodeSet, Transitions, stream_transitions
from rollscope.rewards.auditing.scores import call_with_rewards, masked_for
from rollscope.rewards.models.reward import Reward

GAMMA = 0.99
_TRANSITIONS = 1024
_DRAWS = 64
_RESAMPLES = 200
# Frames have to be replayed, and a few games hold far more steps than are sampled.
_MOST_REPLAYED = 8
TRUE_NAME = "True reward"


@dataclass(frozen=True, kw_only=True, eq=False)
class Distances:
    names: Sequence[str]
    values: Array
    """[rewards, rewards], from 0 for equivalent to 1 for opposite; 0.71 is unrelated. NaN for a
    reward that is constant once shaping is removed."""
    low: Array
    high: Array
    """A 95% bootstrap interval over the transitions."""
    transitions: int
    gamma: float


def distances_on(rewards: Sequence[Reward], sets: Sequence[EpisodeSet], gamma: float, seed: int) -> Distances:
    for reward in rewards:
        for one in sets:
            reward.check_fits(one)
    if len({(one.observation_shape, one.episodes[0].actions.shape[1:]) for one in sets}) > 1:
        raise UsageError("These episodes differ in observations or actions. Compare rewards on one env.")
    if sets[0].episodes[0].observations is None:
        single = [replace(one, episodes=[episode]) for one in sets for episode in one.episodes]
        sets = single[:: -(-len(single) // _MOST_REPLAYED)]
    masked = [masked_for(reward, sets) for reward in rewards]
    return call_with_rewards(_with_true_reward, masked, sets, gamma, seed)


def _with_true_reward(
    rewards: Sequence[Reward], sets: Sequence[EpisodeSet], gamma: float, seed: int
) -> Distances:
    true = true_reward(sets)
    compared = [*([true] if true else []), *rewards]
    if len(compared) < 2:
        raise UsageError(
            "This env's true reward has no formula here, so a distance needs two rewards. Add one."
        )
    rng = np.random.default_rng(seed)
    return epic_distances(compared, sample_transitions(sets, rng), rng, gamma)


def sample_transitions(
    sets: Sequence[EpisodeSet], rng: np.random.Generator, count: int = _TRANSITIONS
) -> Transitions:
    """Uniform over all steps, in random order."""
    episodes = [(episode, one.env) for one in sets for episode in one.episodes]
    total = sum(episode.length for episode, _ in episodes)
    chosen, parts, start = np.sort(rng.choice(total, min(count, total), replace=False)), [], 0
    for episode, env in episodes:
        for steps in stream_transitions(episode, env):
            first, last = np.searchsorted(chosen, [start, start + len(steps)])
            parts.append(steps.take(chosen[first:last] - start))
            start += len(steps)
    return Transitions.join(parts).take(rng.permutation(len(chosen)))


def epic_distances(
    rewards: Sequence[Reward], coverage: Transitions, rng: np.random.Generator, gamma: float = GAMMA
) -> Distances:
    """States and actions are drawn independently from `coverage`, the same draws for every reward."""
    if not 0 <= gamma <= 1:
        raise UsageError(f"The discount must lie between 0 and 1, not {gamma}.")
    actions, states = (
        column[rng.integers(len(coverage), size=_DRAWS)] for column in (coverage.actions, coverage.states)
    )
    columns = np.array([_canonical(reward, coverage, actions, states, gamma) for reward in rewards])
    resamples = (rng.integers(len(coverage), size=len(coverage)) for _ in range(_RESAMPLES))
    low, high = np.quantile([_distances(columns[:, rows]) for rows in resamples], [0.025, 0.975], axis=0)
    names = [reward.name if reward.transform == "raw" else reward.label for reward in rewards]
    return Distances(
        names=names, values=_distances(columns), low=low, high=high, transitions=len(coverage), gamma=gamma
    )


def _canonical(reward: Reward, coverage: Transitions, actions: Array, states: Array, gamma: float) -> Array:
    def evaluate(steps: Transitions) -> Array:
        blocks = (steps.take(slice(start, start + 256)) for start in range(0, len(steps), 256))
        return np.concatenate([reward.of(block) for block in blocks])

    def mean_from(origins: Array) -> Array:
        draws = []
        for draw in zip(actions, states, strict=True):
            action, state = (np.broadcast_to(row, (len(origins), *row.shape)) for row in draw)
            draws.append(evaluate(Transitions(states=origins, actions=action, next_states=state)))
        return np.asarray(np.mean(draws, axis=0))

    direct = evaluate(coverage)
    # A net that reads one state alone needs no draws: its expectations are constants, or itself.
    if reward.inputs is not None and reward.inputs.on_frames:
        canonical = direct
    elif reward.inputs is not None and not (reward.inputs.action_size or reward.inputs.reads_next_state):
        canonical = gamma * evaluate(replace(coverage, states=coverage.next_states))
    else:
        canonical = direct + gamma * mean_from(coverage.next_states) - mean_from(coverage.states)
    # What pure shaping leaves behind is rounding, which must not pass for a signal.
    return canonical if canonical.std() > 1e-6 * np.abs(direct).max() else np.zeros(len(direct))


def _distances(columns: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.sqrt(np.clip((1 - np.atleast_2d(np.corrcoef(columns))) / 2, 0, 1)))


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


# EPIC asks about transitions that never happened, which stored rewards cannot answer.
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
    return Reward(name=TRUE_NAME, features=lambda steps: formula(steps)[:, None], head=np.array([1.0, 0.0]))
