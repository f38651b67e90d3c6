"""A network's features, for scoring. Nets on vectors run in NumPy, so the dashboard needs no torch."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from rollscope.episode import Array
from rollscope.formats.reward_files.fitted import Weights
from rollscope.learning.episode_sets import Transitions
from rollscope.policies.dense import run_layers
from rollscope.policies.devices import chosen_device, prepare_cuda
from rollscope.rewards.models.reward import NetworkInputs

_LEAK = np.float32(0.01)


class Trunks:
    """The features of one or more networks, side by side."""

    def __init__(self, members: Sequence[Weights], inputs: NetworkInputs) -> None:
        self._members = members
        self._inputs = inputs

    def __call__(self, steps: Transitions) -> Array:
        inputs = self._inputs.of(steps)
        if self._inputs.on_frames:
            parts = [features(inputs) for features in self._convolutional]
        else:
            parts = [_vector_features(weights, inputs) for weights in self._members]
        return np.concatenate(parts, axis=1, dtype=np.float64)

    @cached_property
    def _convolutional(self) -> list[Callable[[Array], Array]]:
        from rollscope.rewards.models.networks import RewardNet

        if (device := chosen_device()) == "cuda":
            prepare_cuda()
        return [RewardNet.from_weights(weights).to(device).numpy_features for weights in self._members]


def head_of(weights: Weights) -> Array:
    """`fc2` as weights followed by a bias."""
    return np.append(weights["fc2.weight"][0], weights.get("fc2.bias", 0.0)).astype(np.float64)


def _vector_features(weights: Weights, inputs: Array) -> Array:
    after = {"fc0": _leaky_relu, "fc1": _leaky_relu, **({"fc_mu": None} if "fc_mu.weight" in weights else {})}
    layers = [(weights[f"{name}.weight"].T, weights[f"{name}.bias"], after[name]) for name in after]
    return run_layers(layers, (inputs - weights["input_mean"]) / weights["input_scale"])


def _leaky_relu(values: Array) -> Array:
    np.maximum(values, _LEAK * values, out=values)
    return values
