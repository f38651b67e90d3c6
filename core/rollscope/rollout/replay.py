"""Runs a stored episode's actions again, checking at each step that it is the same episode."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from rollscope.episode import Episode
from rollscope.errors import EpisodeError
from rollscope.policies.baselines import random_action
from rollscope.rollout.poses import poser_of
from rollscope.rollout.pulse import beat
from rollscope.rollout.tapped_env import TappedEnv
from rollscope.specs import EnvSpec, digest

_TOLERANCE = 1e-3
_PROBE_STEPS = 100
_films_live: dict[str, bool] = {}


def replay_observations(spec: EnvSpec, episode: Episode) -> Iterator[Any]:
    """The T + 1 observations as the policy saw them, such as Atari frame stacks."""
    tapped = TappedEnv(spec)
    with closing(tapped.env):
        yield from replay(tapped, episode)


def replay(tapped: TappedEnv, episode: Episode) -> Iterator[Any]:
    """Bring the env to each of the episode's T + 1 states in turn, and yield its observation."""
    if episode.seed is None:
        raise EpisodeError("This episode has no seed, so it cannot be played again in its env.")
    observation, _ = tapped.env.reset(seed=episode.seed)
    _check_observation(tapped, episode, 0)
    yield observation
    for step, action in enumerate(episode.actions):
        observation, reward, terminated, truncated, _ = tapped.step(action)
        if episode.rewards is not None and not _close(reward, episode.rewards[step]):
            raise _diverged(episode, step, f"it paid {reward:.6g}, not {episode.rewards[step]:.6g}")
        if (terminated or truncated) and step < episode.length - 1:
            raise _diverged(episode, step, "it ended early")
        _check_observation(tapped, episode, step + 1)
        yield observation


def must_film_live(spec: EnvSpec) -> bool:
    """True for an env that draws frames but can be neither posed nor repeated from its seed."""
    key = digest(asdict(spec))
    if key not in _films_live:
        try:
            _films_live[key] = not _can_be_restored(spec) and _draws_frames(spec)
        except Exception:
            # A broken env is reported by its own episodes, and one that cannot draw still scores.
            _films_live[key] = False
    return _films_live[key]


def _can_be_restored(spec: EnvSpec) -> bool:
    first, second = TappedEnv(spec), TappedEnv(spec)
    with closing(first.env), closing(second.env):
        if poser_of(first.env) is not None:
            return True
        for tapped in (first, second):
            beat(0)
            tapped.env.reset(seed=0)
        rng = np.random.default_rng(0)
        for _ in range(_PROBE_STEPS):
            action = random_action(first.env.action_space, rng)
            outcomes = _probe_step(first, action), _probe_step(second, action)
            same = data_equivalence(first.bare_observation, second.bare_observation, exact=True)
            if not same or outcomes[0] != outcomes[1]:
                return False
            if any(outcomes[0][1:]):
                break
        return True


def _probe_step(tapped: TappedEnv, action: Any) -> tuple[float, bool, bool]:
    beat(0)
    return tapped.step(action)[1:4]


def _draws_frames(spec: EnvSpec) -> bool:
    tapped = TappedEnv(spec, render=True)
    with closing(tapped.env):
        tapped.env.reset(seed=0)
        return tapped.frame().ndim == 3


def _check_observation(tapped: TappedEnv, episode: Episode, step: int) -> None:
    stored = episode.observations
    if stored is None or step >= len(stored) or not tapped.has_vector_observations:
        return
    if not _close(tapped.vector_observation(), stored[step]):
        raise _diverged(episode, step, "its observation is not the stored one")


def _close(replayed: Any, stored: Any) -> bool:
    return np.shape(replayed) == np.shape(stored) and np.allclose(
        replayed, stored, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True
    )


def _diverged(episode: Episode, step: int, how: str) -> EpisodeError:
    return EpisodeError(
        f"The replay of the episode with seed {episode.seed} left the scored one at step {step}: {how}. "
        "The env or its version has changed since, or it is not deterministic. Roll the policy out again."
    )
