"""Feeds a policy the normalised observations that it was trained on. The statistics never change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.policies.protocol import Observations, Policy, PolicyInput, PolicyOutput


@dataclass(frozen=True, kw_only=True, eq=False)
class Moments:
    mean: Array
    deviation: Array
    """sqrt(variance + epsilon)"""
    clip: float | Array

    def normalise(self, values: Array) -> Array:
        normalised: Array = ((values - self.mean) / self.deviation).clip(-self.clip, self.clip)
        return normalised.astype(np.float32)


ObservationMoments = Moments | Mapping[str, Moments]
"""For a dict observation, the keys that were normalised."""


class NormalisedPolicy:
    """With `stack` above 1, the policy sees that many normalised observations, newest last.

    The stacking cannot be left to the env: its zero padding would be normalised too.
    """

    def __init__(self, policy: Policy, moments: ObservationMoments, stack: int = 1) -> None:
        self._policy = policy
        self._moments = moments
        self._stack = stack

    def __getattr__(self, name: str) -> Any:
        """Looked up when asked for, because moving the network to a GPU changes its batch size."""
        if name not in ("batch_size", "needs_action_masks", "move_convolutions"):
            raise AttributeError(name)
        return getattr(self._policy, name)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        past, state = step.state or (None, None)
        observations = self._normalise(step.observations)
        if self._stack > 1:
            observations = self._push(past, observations, step.starts)
        output = self._policy.act(replace(step, observations=observations, state=state))
        return PolicyOutput(
            actions=output.actions, signals=output.signals, state=(observations, output.state)
        )

    def _normalise(self, observations: Any) -> Observations:
        if isinstance(self._moments, Moments):
            return self._moments.normalise(observations)
        return {
            **observations,
            **{key: part.normalise(observations[key]) for key, part in self._moments.items()},
        }

    def _push(self, past: Any, newest: Any, starts: Array) -> Any:
        if isinstance(newest, dict):
            return {key: self._push(past and past[key], part, starts) for key, part in newest.items()}
        width = newest.shape[-1]
        stacked = np.zeros((*newest.shape[:-1], width * self._stack), newest.dtype)
        if past is not None:
            stacked[~starts, ..., :-width] = past[~starts, ..., width:]
        stacked[..., -width:] = newest
        return stacked
