"""What the episode engine asks of anything that acts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from rollscope.episode import Array

Observations = Array | dict[str, Array]
CRITIC_INPUTS = "critic_inputs"
"""A signal to give in place of `value`, by a policy with a method `values(row, inputs)`. The engine calls
that when an episode ends: one large product is cheaper than a small one at every step."""


class RunningEnv(NamedTuple):
    env: Any
    """The env beneath all wrappers. Read only."""
    observation: Any
    """That env's latest."""
    last_action: Any
    """What it was last given, noise included; None before its first step."""


@dataclass(frozen=True, kw_only=True)
class PolicyInput:
    """One step of B episodes. B never changes; rows that hold no episode are padding."""

    observations: Observations
    """[B, ...] as the wrapped env returns them, or a dict of those. Not normalised. Read only."""
    starts: Array
    """bool [B]: the row's episode begins here, so its memory must be cleared."""
    rngs: Sequence[np.random.Generator | None]
    """Each episode's own stream, the only randomness a policy may use; None on padding."""
    greedy: bool
    action_masks: Array | None = None
    """bool [B, actions], True where legal. Given to policies whose `needs_action_masks` is true."""
    envs: Mapping[int, RunningEnv] = field(default_factory=dict)
    """By row. Given to policies whose `needs_envs` is true, such as a scripted expert."""
    live: Array | None = None
    """bool [B], False on padding, whose outputs are ignored. None means every row."""
    state: Any = None
    """The `state` of the previous output; None on the first call."""

    def normal(self, size: int) -> Array:
        """Standard normal noise [B, size], each row from its own episode's stream."""
        return np.array([np.zeros(size) if rng is None else rng.standard_normal(size) for rng in self.rngs])

    def uniform(self, size: int) -> Array:
        """Uniform noise on [0, 1), [B, size], each row from its own episode's stream."""
        return np.array([np.zeros(size) if rng is None else rng.random(size) for rng in self.rngs])


@dataclass(frozen=True, kw_only=True)
class PolicyOutput:
    actions: Array
    """[B, ...], inside the env's action space."""
    signals: Mapping[str, Array] = field(default_factory=dict)
    """[B, ...] each, the same names at every step. The player knows `value` [B], `entropy` [B] and
    `probabilities` [B, actions]."""
    state: Any = None


class Policy(Protocol):
    """No row's output may depend on another row.

    The engine also reads four optional attributes: `batch_size` (16 by default; costly networks want
    less, since padding is computed too), `needs_action_masks`, `needs_envs`, and `takes_blocks`, which
    says that B may be any multiple of `batch_size` without changing a bit of any row's output.
    """

    def act(self, step: PolicyInput, /) -> PolicyOutput: ...
