"""What a reward network reads of a transition."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import MismatchError
from rollscope.learning.episode_sets import Transitions


@dataclass(frozen=True, kw_only=True)
class NetworkInputs:
    """A net on frames reads the frames after the step, as the published ones do. A net on vectors
    reads the observation before the step, and the action if it was fitted with it."""

    observation_shape: tuple[int, ...]
    action_size: int = 0
    one_hot_actions: bool = False
    masked_rows: Sequence[Sequence[int]] = ()

    @property
    def on_frames(self) -> bool:
        return self.observation_shape == FRAME_SHAPE

    def of(self, steps: Transitions) -> Array:
        """Masked uint8 [B, 84, 84, 4], or float32 [B, observation + action]."""
        if self.on_frames:
            return self.masked(steps.next_states)
        states = np.asarray(steps.states, dtype=np.float32)
        if not self.action_size:
            return states
        return np.concatenate([states, self._encoded(steps.actions)], axis=1)

    def masked(self, frames: Array) -> Array:
        frames = np.array(frames, order="C")
        for start, stop in self.masked_rows:
            frames[:, start:stop] = 0
        return frames

    def check(self, observation_shape: tuple[int, ...], reward: str, source: str) -> None:
        if observation_shape != self.observation_shape:
            raise MismatchError(
                f"{reward} reads {describe_shape(self.observation_shape)}, but {source} has "
                f"{describe_shape(observation_shape)}. Use episodes of the env that the reward was made for."
            )

    def _encoded(self, actions: Array) -> Array:
        columns = actions.reshape(len(actions), -1)
        if self.one_hot_actions:
            if columns.dtype.kind in "iu" and columns.shape[1] == 1 and columns.max() < self.action_size:
                return np.eye(self.action_size, dtype=np.float32)[columns[:, 0]]
        elif columns.shape[1] == self.action_size:
            return columns.astype(np.float32)
        wanted = "one of {} actions" if self.one_hot_actions else "actions of {} numbers"
        raise MismatchError(
            f"The reward reads {wanted.format(self.action_size)}, but the episodes have actions such as "
            f"{columns.max(axis=0).tolist()}. Use episodes of the env that the reward was made for."
        )


def describe_shape(shape: tuple[int, ...]) -> str:
    if shape == FRAME_SHAPE:
        return "84x84x4 Atari frames"
    return f"vectors of {shape[0]} numbers" if len(shape) == 1 else f"observations of shape {list(shape)}"
