"""What a checkpoint says about itself, in the same terms for every format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gymnasium import spaces

from rollscope.envs.spaces import Space, describe_space, space_fits
from rollscope.errors import RollscopeError
from rollscope.formats.plan import Alternative, Fact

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
    normalised: bool | None = None
    """Whether it was trained on normalised observations, where the file gives that away."""
    gamma: float | None = None
    value_caveat: str | None = None
    goal_keys: tuple[str, ...] = ()
    """The parts of a dict observation that were joined into its input."""
    needs_action_masks: bool = False
    atari_pipeline: Literal["sb3", "baselines"] = "sb3"
    greedy_on_atari: bool = False
    facts: tuple[Fact, ...] = ()
    notes: tuple[str, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    obstacle: RollscopeError | None = None
    """Why it can be described but not run, such as a class that has not been imported."""

    def fits(self, observations: Space, actions: Space) -> bool:
        if self.observation_space is None:
            return True
        return self._takes(self.observation_space, observations) and any(
            space_fits(own, actions) for own in self.action_spaces
        )

    def describe_spaces(self) -> tuple[str, str]:
        if self.observation_space is None:
            return "unknown", "unknown"
        return describe_space(self.observation_space), " or ".join(map(describe_space, self.action_spaces))

    def _takes(self, wanted: Space, given: Space) -> bool:
        if (
            self.sizes_only
            and len(wanted.shape or ()) == 1
            and isinstance(given, spaces.Box | spaces.Discrete)
        ):
            return spaces.flatdim(given) == spaces.flatdim(wanted)
        return space_fits(wanted, given)
