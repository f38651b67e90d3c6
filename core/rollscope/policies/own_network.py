"""Runs bare weights in a `torch.nn.Module` of the user's own, named with `--import`."""

import inspect
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rollscope import user_code
from rollscope.envs.spaces import Space, describe_space
from rollscope.envs.wrappers import stacking_axis
from rollscope.episode import Array
from rollscope.errors import MismatchError, UsageError, describe_error
from rollscope.policies import distributions
from rollscope.policies.protocol import PolicyInput, PolicyOutput


class OwnNetworkPolicy:
    """`forward` gets float32 observations [B, ...], with images channels first and not scaled. It returns
    the scores of discrete actions, or continuous actions; of a tuple, the first part is used."""

    def __init__(
        self, reference: str, weights: Mapping[str, Array], observations: Space, actions: Space
    ) -> None:
        kind = user_code.resolve(reference)
        self._reference = reference
        self._observations = observations
        self._actions = actions
        self.batch_size = 4 if _is_image(observations) else 16
        try:
            self._module = kind(*_constructor_arguments(kind, observations, actions))
            self._module.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        except Exception as error:
            raise UsageError(
                f"{reference} could not be built and given these weights "
                f"({describe_error(error)[:600]}). It must be a torch module that takes no arguments, "
                "an env, or the observations and the actions."
            ) from error
        self._module.eval()
        self._has_spread = any(re.search("(?i)std|sig", name) for name in weights)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        outputs = self._outputs(step.observations, seed=0)
        again = self._outputs(step.observations, seed=1) if step.starts.any() else outputs
        if not np.array_equal(outputs, again, equal_nan=True):
            raise UsageError(
                f"{self._reference} samples in `forward`, so its actions would be neither greedy nor "
                "repeatable. Give a subclass whose `forward` returns the greedy action, or the logits."
            )
        if isinstance(self._actions, spaces.Discrete) and outputs.shape[1:] == (self._actions.n,):
            outputs = distributions.categorical(outputs, step)[0]
        elif outputs.size != len(step.rngs) * np.prod(self._actions.shape or ()):
            raise MismatchError(
                f"{self._reference} returned shape {outputs.shape} for {len(step.rngs)} observations, "
                f"but the env takes {describe_space(self._actions)}. Return one action, or one score "
                "per action, for each."
            )
        return PolicyOutput(actions=distributions.inside(outputs, self._actions))

    def _outputs(self, observations: Any, seed: int) -> Array:
        with torch.inference_mode(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            result = self._module(_as_tensors(observations, self._observations))
        first, *others = result if isinstance(result, tuple) else (result,)
        is_pair = len(others) == 1 and getattr(others[0], "shape", ())[-1:] == np.shape(first)[-1:]
        if is_pair and self._has_spread and isinstance(self._actions, spaces.Box):
            raise UsageError(
                f"{self._reference} seems to return a mean and a spread, which does not say whether the mean "
                "is squashed or scaled. Give a subclass whose `forward` returns the action alone."
            )
        return np.asarray(first)


def _constructor_arguments(kind: Any, observations: Space, actions: Space) -> tuple[Any, ...]:
    required = [
        name
        for name, parameter in inspect.signature(kind).parameters.items()
        if parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    if len(required) == 1:  # CleanRL passes its vector env.
        names = {"observation_space": observations, "action_space": actions}
        return (SimpleNamespace(**names, **{f"single_{name}": space for name, space in names.items()}),)
    if len(required) == 2:
        sizes = spaces.flatdim(observations), spaces.flatdim(actions)
        return (observations, actions) if "space" in required[0] else sizes
    return ()


def _is_image(space: Space) -> bool:
    return len(space.shape or ()) == 3 and space.dtype == np.uint8


def _as_tensors(observations: Any, space: Any) -> Any:
    if isinstance(observations, dict):
        return {key: _as_tensors(part, space[key]) for key, part in observations.items()}
    values = torch.from_numpy(observations.astype(np.float32))
    return values.permute(0, 3, 1, 2).contiguous() if _is_image(space) and stacking_axis(space) else values
