"""EPIC distance (Gleave, Dennis, Legg, Russell and Leike, 2021), which ignores shaping and scale.

Each reward is made canonical, C(s, a, s') = R(s, a, s') + γ·E R(s', A, S') - E R(s, A, S'), up to a
constant. The distance is sqrt((1 - ρ) / 2) for the Pearson correlation ρ of two canonical rewards.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.learning.episode_sets import EpisodeSet, Transitions, stream_transitions
from rollscope.rewards.model import Reward

GAMMA = 0.99
_TRANSITIONS = 1024
_DRAWS = 64
_RESAMPLES = 200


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
    resampled = [
        _distances(columns[:, rng.integers(len(coverage), size=len(coverage))]) for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
    names = [reward.name if reward.transform == "raw" else reward.label for reward in rewards]
    return Distances(
        names=names, values=_distances(columns), low=low, high=high, transitions=len(coverage), gamma=gamma
    )


def _canonical(reward: Reward, coverage: Transitions, actions: Array, states: Array, gamma: float) -> Array:
    def evaluate(steps: Transitions) -> Array:
        return np.concatenate(
            [reward.of(steps.take(slice(start, start + 256))) for start in range(0, len(steps), 256)]
        )

    def mean_from(origins: Array) -> Array:
        draws = [
            evaluate(
                Transitions(
                    states=origins,
                    actions=_repeated(action, len(origins)),
                    next_states=_repeated(state, len(origins)),
                )
            )
            for action, state in zip(actions, states, strict=True)
        ]
        return np.asarray(np.mean(draws, axis=0))

    direct = evaluate(coverage)
    # A net that reads one state alone needs no draws: its expectations are constants, or itself.
    if reward.inputs is not None and reward.inputs.on_frames:
        canonical = direct
    elif reward.inputs is not None and not reward.inputs.action_size:
        canonical = gamma * evaluate(
            Transitions(
                states=coverage.next_states, actions=coverage.actions, next_states=coverage.next_states
            )
        )
    else:
        canonical = direct + gamma * mean_from(coverage.next_states) - mean_from(coverage.states)
    # What pure shaping leaves behind is rounding, which must not pass for a signal.
    return canonical if canonical.std() > 1e-6 * np.abs(direct).max() else np.zeros(len(direct))


def _repeated(row: Array, count: int) -> Array:
    return np.broadcast_to(row, (count, *row.shape))


def _distances(columns: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.sqrt(np.clip((1 - np.atleast_2d(np.corrcoef(columns))) / 2, 0, 1)))
