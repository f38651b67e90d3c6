"""Runs a stored episode's actions again, checking at each step that it is the same episode."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from rollscope.engine.tapped_env import TappedEnv
from rollscope.episode import Episode
from rollscope.errors import EpisodeError
from rollscope.specs import EnvSpec

_TOLERANCE = 1e-3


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


def replay_earlier(tapped: TappedEnv, earlier: Iterable[Episode]) -> None:
    """Bring a new env to where its loop was after these episodes."""
    for episode in earlier:
        deque(replay(tapped, episode), maxlen=0)


def _check_observation(tapped: TappedEnv, episode: Episode, step: int) -> None:
    stored = episode.observations
    if stored is None and episode.checksums is not None and episode.checksums[step] != tapped.checksum():
        raise _diverged(episode, step, "its observation is not the one that the policy saw")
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
        "The env or its version has changed since, or its episodes depend on more than their seeds. "
        "Roll the policy out again, with an env that draws all of its state from `self.np_random` in `reset`."
    )
