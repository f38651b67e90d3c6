"""Runs bare weights in a `torch.nn.Module` of the user's own, named with `--import`."""

import re
from collections.abc import Mapping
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
from rollscope.policies.own_constructor import constructor_arguments, parse_network
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.policies.reading import Reading, scaled_actions


def build_network(reference: str, weights: Mapping[str, Array], observations: Space, actions: Space) -> Any:
    kind = user_code.resolve(parse_network(reference)[0])
    arguments = constructor_arguments(kind, reference, observations, actions)
    try:
        module = kind(*arguments.args, **arguments.kwargs)
        module.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    except Exception as error:
        given = ", ".join(f"{name}={value!r:.40}" for name, value in arguments.arguments.items())
        raise UsageError(
            f"{reference} could not be built with {given or 'no arguments'} and given these weights "
            f"({describe_error(error)[:600]}). Give its arguments as --network 'MODULE:Class(name=value)'."
        ) from error
    return module


class OwnNetworkPolicy:
    """`forward` gets float32 observations [B, ...], with images channels first and not scaled. It returns
    the scores of discrete actions, or continuous actions; of a tuple, the first part is used."""

    def __init__(
        self, module: Any, reference: str, observations: Space, actions: Space, scale: str | float | None
    ) -> None:
        self._module = module.eval()
        self._reference = reference
        self._observations = observations
        self._actions = actions
        self._reading = Reading(action_scale=scale)
        self.batch_size = 4 if _is_image(observations) else 16
        self._has_spread = any(re.search("(?i)std|sig|beta", name) for name in module.state_dict())
        if scale is None and self._stops_at_one():
            raise UsageError(
                f"The outputs of {reference} end at -1 and 1, and the env takes {describe_space(actions)}. "
                "Give --action-scale bounds if your code stretches them, or --action-scale unscaled."
            )

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        outputs = self._outputs(step.observations, seed=0)
        again = self._outputs(step.observations, seed=1) if step.starts.any() else outputs
        if not np.array_equal(outputs, again, equal_nan=True):
            raise UsageError(
                f"{self._reference} samples in `forward`, so its actions would be neither greedy nor "
                "repeatable. Give a subclass whose `forward` returns the greedy action, or the logits."
            )
        if isinstance(self._actions, spaces.Discrete) and outputs.shape[1:] == (self._actions.n,):
            if (outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=1e-5):
                outputs = np.log(outputs.clip(1e-30))  # They are probabilities already.
            outputs = distributions.categorical(outputs, step)[0]
        elif outputs.size != len(step.rngs) * np.prod(self._actions.shape or ()):
            raise MismatchError(
                f"{self._reference} returned shape {outputs.shape} for {len(step.rngs)} observations, "
                f"but the env takes {describe_space(self._actions)}. Return one action, or one score "
                "per action, for each."
            )
        if isinstance(self._actions, spaces.Box):
            outputs = scaled_actions(outputs.reshape(len(step.rngs), -1), self._reading, self._actions, None)
        return PolicyOutput(actions=distributions.inside(outputs, self._actions))

    def _stops_at_one(self) -> bool:
        """Whether it ends in tanh though the env has other bounds, so that its caller may scale it."""
        box, seen = self._actions, self._observations
        if not (isinstance(box, spaces.Box) and isinstance(seen, spaces.Box) and box.is_bounded()):
            return False
        if (box.low == -1).all() and (box.high == 1).all():
            return False
        extremes = np.random.default_rng(0).normal(0, 1e4, (self.batch_size, *seen.shape))
        outputs = self._outputs(extremes, seed=0)
        return bool(outputs.dtype.kind == "f" and 0.999 < np.abs(outputs).max() <= 1)

    def _outputs(self, observations: Any, seed: int) -> Array:
        with torch.inference_mode(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            try:
                result = self._module(_as_tensors(observations, self._observations))
            except Exception as error:
                raise UsageError(
                    f"{self._reference} failed on a batch of {describe_space(self._observations)} "
                    f"({describe_error(error)[:300]}). Check the env, or give --network a subclass whose "
                    "`forward` takes that."
                ) from error
        first, *others = result if isinstance(result, tuple) else (result,)
        is_pair = len(others) == 1 and getattr(others[0], "shape", ())[-1:] == np.shape(first)[-1:]
        if is_pair and self._has_spread and isinstance(self._actions, spaces.Box):
            raise UsageError(
                f"{self._reference} seems to return a mean and a spread, which does not say whether the mean "
                "is squashed or scaled. Give a subclass whose `forward` returns the action alone."
            )
        return np.asarray(first.logits if isinstance(first, torch.distributions.Categorical) else first)


def _is_image(space: Space) -> bool:
    return len(space.shape or ()) == 3 and space.dtype == np.uint8


def _as_tensors(observations: Any, space: Any) -> Any:
    if isinstance(observations, dict):
        return {key: _as_tensors(part, space[key]) for key, part in observations.items()}
    values = torch.from_numpy(observations.astype(np.float32))
    return values.permute(0, 3, 1, 2).contiguous() if _is_image(space) and stacking_axis(space) else values
