"""The steps that a branch shares with the episode that it leaves.

The policy that takes over is shown every one of them and is overruled, so that its frame stack and its memory
hold this episode's past.
"""

import base64
import io

import numpy as np

from rollscope.engine.replay import is_close
from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError, MismatchError
from rollscope.specs import Branch


def branch_at(episode: Episode, step: int) -> Branch:
    assert episode.rewards is not None
    return Branch(
        step=step,
        actions=_packed(episode.actions[:step]),
        rewards=_packed(episode.rewards[:step]),
        observation=None if episode.observations is None else _packed(episode.observations[step]),
    )


class Prefix:
    def __init__(self, branch: Branch) -> None:
        self._step = branch.step
        self._actions, self._rewards = _unpacked(branch.actions), _unpacked(branch.rewards)
        self._observation = None if branch.observation is None else _unpacked(branch.observation)

    def impose(self, actions: Array, steps: Array) -> None:
        """Overwrite the actions of the rows that have not reached the hand-over."""
        if actions.shape[1:] != self._actions.shape[1:] or actions.dtype.kind != self._actions.dtype.kind:
            raise MismatchError("This policy has other actions than the episode. Branch to one of its kind.")
        early = steps < self._step
        actions[early] = self._actions[steps[early]]

    def check(self, rewards: Array, observations: Array | None) -> None:
        """Raises `EpisodeError` unless a finished episode was handed the stored one's state."""
        is_same = len(rewards) > self._step and is_close(rewards[: self._step], self._rewards)
        if is_same and self._observation is not None:
            is_same = observations is not None and is_close(observations[self._step], self._observation)
        if not is_same:
            raise EpisodeError(
                f"The episode's first {self._step:,} actions did not lead to its stored state. Either this "
                "policy's wrappers change actions, or the env has changed since, or it depends on more than "
                "its seed. Roll the first policy out again, or branch to one with the same wrappers."
            )


def _packed(array: Array) -> str:
    np.save(buffer := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


def _unpacked(text: str) -> Array:
    array: Array = np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
    return array
