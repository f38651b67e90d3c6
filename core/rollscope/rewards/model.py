"""A reward that can be asked about transitions: features, and linear heads on top of them.

Every kind takes this shape. Dropout masks and posterior samples are further heads on the same
features, and an ensemble lays its members' features side by side. So one pass serves them all.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np

from rollscope.episode import Array
from rollscope.errors import MismatchError
from rollscope.formats.reward_files.fitted import FitRecord
from rollscope.learning.episode_sets import EpisodeSet, Transitions
from rollscope.policies.devices import chosen_device
from rollscope.rewards.inputs import NetworkInputs
from rollscope.rewards.spec import RewardSpec, Transform
from rollscope.specs import digest

Uncertainty = Literal["ensemble", "dropout", "posterior"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Reward:
    """Call it with batches of states, actions and next states to get a reward for each."""

    name: str
    features: Callable[[Transitions], Array]
    """[B, F] for B transitions."""
    head: Array
    """[F + 1]: weights, then a bias."""
    transform: Transform = "raw"
    uncertainty: Uncertainty | None = None
    sample_heads: Array | None = None
    """[K, F + 1]: a head for each member, dropout mask or posterior sample."""
    inputs: NetworkInputs | None = None
    """None for a Python callable, which is handed whole transitions of any shape."""
    env: str | None = None
    spec: RewardSpec | None = None
    """How to open it again in a worker; None for a callable that was handed over directly."""
    content: str | None = None
    """A hash of its files or its module, the same under any transform."""
    record: FitRecord | None = None
    notes: tuple[str, ...] = ()

    def __call__(self, states: Array, actions: Array, next_states: Array) -> Array:
        steps = Transitions(
            states=np.asarray(states), actions=np.asarray(actions), next_states=np.asarray(next_states)
        )
        if self.inputs is not None:
            self.inputs.check(steps.states.shape[1:], self.name, "the batch")
        return self.of(steps)

    def of(self, steps: Transitions) -> Array:
        return self.from_features(self.features(steps))

    def from_features(self, features: Array) -> Array:
        if self.uncertainty == "ensemble" and self.sample_heads is not None:
            return np.asarray(self.under_heads(features, self.sample_heads).mean(axis=1))
        return self.under_heads(features, self.head[None])[:, 0]

    def under_heads(self, features: Array, heads: Array) -> Array:
        """[B, K] rewards after the transform."""
        raw = features @ heads[:, :-1].T + heads[:, -1]
        return np.asarray(raw if self.transform == "raw" else 0.5 + 0.5 * np.tanh(raw / 2))

    def check_fits(self, episodes: EpisodeSet) -> None:
        if not episodes.episodes:
            raise MismatchError(f"{episodes.name} holds no finished episode. Roll it out first.")
        if self.inputs is not None:
            self.inputs.check(episodes.observation_shape, self.name, episodes.name)

    @property
    def key(self) -> str:
        """Names its scores in the cache."""
        options = self.spec and asdict(replace(self.spec, source="", chain=None, env=None))
        device = ["cuda"] if self.inputs and self.inputs.on_frames and chosen_device() == "cuda" else []
        return digest([self.content, options, self.inputs and self.inputs.masked_rows, *device])

    @property
    def label(self) -> str:
        """The name with the transform, as every result shows it."""
        return f"{self.name} ({self.transform})"
