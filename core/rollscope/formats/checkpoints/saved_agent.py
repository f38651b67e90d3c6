"""What a checkpoint says about itself, in the same terms for every format."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gymnasium import spaces

from rollscope.envs.spaces import Space, describe_space, space_fits
from rollscope.errors import RollscopeError
from rollscope.formats.checkpoints.runs import Run
from rollscope.formats.checkpoints.traces import Traces
from rollscope.formats.plan import Alternative, Fact
from rollscope.policies.layers import NATURE_STRIDES
from rollscope.specs import EnvSpec

ENTROPY_BONUS = "The critic was trained with an entropy bonus added to the reward."


@dataclass(frozen=True, kw_only=True)
class SavedAgent:
    kind: str
    """The `PolicySpec.kind` that loads it."""
    files: Mapping[str, Path]
    options: Mapping[str, Any] = field(default_factory=dict)
    observation_space: Space | None
    """None for a network of the user's own, about which nothing is known."""
    action_spaces: tuple[Space, ...]
    """The one that it was saved with, or each that its outputs could mean."""
    sizes_only: bool = False
    """The spaces come from the shapes of weights, so they have no bounds and any flat input will do."""
    recorded_env: EnvSpec | None = None
    """Its env with every wrapper, where the file records that, so that nothing has to be guessed."""
    run: Run | None = None
    """As in its `Listing`."""
    normalised: bool | None = None
    """Whether it was trained on normalised observations, where the file gives that away."""
    holds_statistics: bool = False
    """Its own file has the means and variances."""
    hides_normalisation: bool = False
    """Its trainer is often used with normalisation, and leaves no trace of that in the file."""
    traces: Traces | None = None
    gamma: float | None = None
    value_caveat: str | None = None
    saved_after_training: bool = False
    goal_keys: tuple[str, ...] = ()
    """The parts of a dict observation that were joined into its input."""
    needs_action_masks: bool = False
    atari_pipeline: Literal["sb3", "baselines"] = "sb3"
    greedy_on_atari: bool = False
    samples: bool = False
    """Its trainer evaluates with sampled actions."""
    facts: tuple[Fact, ...] = ()
    notes: tuple[str, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    obstacle: RollscopeError | None = None
    """Why it can be described but not run, such as a class that has not been imported."""

    def fits(self, observations: Space, actions: Space) -> bool:
        if self.observation_space is None:
            return True
        if not self.sizes_only:
            return space_fits(self.observation_space, observations) and space_fits(
                self.action_spaces[0], actions
            )
        return self.takes(observations) and any(_gives(own, actions) for own in self.action_spaces)

    def takes(self, observations: Space) -> bool:
        """By sizes alone."""
        return self.observation_space is None or _takes(self.observation_space.shape or (), observations)

    def describe_spaces(self) -> tuple[str, str]:
        if self.observation_space is None:
            return "unknown", "unknown"
        return describe_space(self.observation_space), " or ".join(map(describe_space, self.action_spaces))


def _takes(inputs: tuple[int, ...], given: Space) -> bool:
    if len(inputs) == 1:
        return isinstance(given, spaces.Box | spaces.Discrete) and spaces.flatdim(given) == inputs[0]
    if not isinstance(given, spaces.Box) or len(given.shape) != 3:
        return False
    channels, *sides = given.shape if given.shape[0] == inputs[0] else (given.shape[2], *given.shape[:2])
    # Strided convolutions drop the last few rows and columns, so slightly larger images fit too.
    return channels == inputs[0] and all(0 <= side - inputs[1] < math.prod(NATURE_STRIDES) for side in sides)


def _gives(own: Space, given: Space) -> bool:
    """Logits may be those of one choice, or of several laid end to end."""
    is_same_kind = isinstance(own, spaces.Box) == isinstance(given, spaces.Box)
    return is_same_kind and given.shape is not None and spaces.flatdim(own) == spaces.flatdim(given)
