"""Runs bare weights in a `torch.nn.Module` of the user's own, named with `--import`."""

import inspect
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

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        with torch.inference_mode(), torch.random.fork_rng(devices=[]):
            # Any noise of its own must not depend on what ran before.
            torch.default_generator.manual_seed(0)
            result = self._module(_as_tensors(step.observations, self._observations))
        outputs = np.asarray(result[0] if isinstance(result, tuple) else result)
        if isinstance(self._actions, spaces.Discrete) and outputs.shape[1:] == (self._actions.n,):
            outputs = distributions.categorical(outputs, step)[0]
        elif outputs.size != len(step.rngs) * np.prod(self._actions.shape or ()):
            raise MismatchError(
                f"{self._reference} returned shape {outputs.shape} for {len(step.rngs)} observations, "
                f"but the env takes {describe_space(self._actions)}. Return one action, or one score "
                "per action, for each."
            )
        return PolicyOutput(actions=distributions.inside(outputs, self._actions))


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
