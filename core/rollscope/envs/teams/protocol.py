"""B worlds of N agents, as training and the episode engine see them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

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

        Args:
            actions: for each agent, float [B, size] for a Box, which is clipped to it, or int [B].
        """

    def close(self) -> None: ...
