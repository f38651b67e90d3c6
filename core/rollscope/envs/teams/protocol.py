"""B worlds of N agents, as training and the episode engine see them, and a whole team as one actor."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from rollscope.episode import Array

AgentActions = spaces.Box | spaces.Discrete
AGENT_REWARDS = "agent_rewards"
"""The signal of a team's episode that holds each agent's reward, [T, N]."""


class TeamStep(NamedTuple):
    """Rows that were not active hold nothing of meaning."""

    rewards: Array
    """[B, N]."""
    terminated: Array
    """bool [B]: the world came to an end of its own."""
    truncated: Array
    """bool [B]: its time ran out, so values bootstrap. Never true beside `terminated`."""
    playing: Array
    """bool [B, N]: false once an agent's own episode has terminated. One that leaves before the others
    observes zeros, earns nothing and has its actions ignored."""
    success: Array | None
    """bool [B]: whether the episode so far has done the task. None where the task does not say."""


class TeamBatch(Protocol):
    """B independent worlds. None resets itself, so `observe` gives the real last observation."""

    count: int
    agents: tuple[str, ...]
    observation_spaces: tuple[spaces.Box, ...]
    """float32 vectors, or uint8 images [height, width, channels]."""
    action_spaces: tuple[AgentActions, ...]
    """A flat Box, or a Discrete that starts at 0."""
    episode_length: int | None
    """The most steps that an episode takes, where that is known."""

    def reset(self, row: int, rng: np.random.Generator) -> None:
        """Start an episode that depends on `rng` alone. The row keeps drawing from it."""

    def observe(self) -> list[Array]:
        """For each agent, a new array [B, ...]."""

    def step(self, actions: Sequence[Array], active: Array) -> TeamStep:
        """Advance the rows where `active` is true, and leave the others as they are.

        Each agent's actions are float [B, size] for a Box, which are clipped to it, or int [B].
        """

    def close(self) -> None: ...


class JointSpaces:
    """The joint action is a MultiDiscrete if every agent's is discrete, and otherwise a Box, in which a
    choice among n is one number in [0, n] that is rounded down."""

    def __init__(self, observations: Sequence[spaces.Box], actions: Sequence[AgentActions]) -> None:
        self.observation_spaces, self.action_spaces = tuple(observations), tuple(actions)
        self._observation_parts = _slices([math.prod(space.shape) for space in observations])
        self._action_parts = _slices([math.prod(space.shape or ()) for space in actions])
        self.observation_space = _joined_box(observations)
        self.action_space: spaces.Box | spaces.MultiDiscrete
        counts = [space.n for space in actions if isinstance(space, spaces.Discrete)]
        if len(counts) == len(actions):
            self.action_space = spaces.MultiDiscrete(np.array(counts))
        else:
            self.action_space = _joined_box([_as_box(space) for space in actions])

    def join_observations(self, observations: Sequence[Array]) -> Array:
        return _join(observations, self.observation_space)

    def split_observations(self, joint: Array) -> list[Array]:
        """[B, total] to one [B, ...] for each agent."""
        pairs = zip(self._observation_parts, self.observation_spaces, strict=True)
        return [joint[:, part].reshape(len(joint), *space.shape) for part, space in pairs]

    def join_actions(self, actions: Sequence[Array]) -> Array:
        return _join(actions, self.action_space)

    def split_actions(self, joint: Array) -> list[Array]:
        """[B, total] to float [B, size] or int [B] for each agent."""
        return [
            joint[:, part]
            if isinstance(space, spaces.Box)
            else np.clip(joint[:, part.start], 0, space.n - 1).astype(np.int64)
            for part, space in zip(self._action_parts, self.action_spaces, strict=True)
        ]


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(int(end - size), int(end)) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _as_box(space: AgentActions) -> spaces.Box:
    return space if isinstance(space, spaces.Box) else spaces.Box(0, int(space.n), (1,), np.float32)


def _joined_box(boxes: Sequence[spaces.Box]) -> spaces.Box:
    dtype: Any = np.uint8 if all(box.dtype == np.uint8 for box in boxes) else np.float32
    low: Array = np.concatenate([box.low.ravel() for box in boxes]).astype(dtype)
    high: Array = np.concatenate([box.high.ravel() for box in boxes]).astype(dtype)
    return spaces.Box(low, high, dtype=dtype)


def _join(parts: Sequence[Array], space: spaces.Box | spaces.MultiDiscrete) -> Array:
    joined = np.concatenate([np.reshape(part, (len(part), -1)) for part in parts], axis=1)
    return joined.astype(space.dtype, copy=False)
