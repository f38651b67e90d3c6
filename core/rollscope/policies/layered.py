"""Runs a network that is described as data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.policies import distributions
from rollscope.policies.devices import CUDA_ROWS
from rollscope.policies.distributions import Choice
from rollscope.policies.layers import Layer, Network
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.policies.reading import ActionRange, Reading, Scaler, scaled_actions

_TENSORFLOW_NORM_EPSILON, _TORCH_NORM_EPSILON = 1e-12, 1e-5
_HEADS: Mapping[str | None, str] = {"logits": "categorical", "values": "action_values"}
_SQUASHED, _AS_THEY_STAND = Reading(squash="tanh", action_scale="bounds"), Reading()


class LayeredPolicy:
    """With a `reading`, the weights are bare torch weights, and it says what `network` cannot."""

    def __init__(
        self,
        network: Network,
        weights: Mapping[str, Array],
        observations: Space,
        actions: Space,
        *,
        reading: Reading | None = None,
        scaler: Scaler | None = None,
        action_range: ActionRange | None = None,
    ) -> None:
        self._network = network
        self._reading = reading or Reading()
        self._scaler = scaler if self._reading.scaler == "scaled" else None
        self._action_range = action_range
        self._norm_epsilon = _TENSORFLOW_NORM_EPSILON if reading is None else _TORCH_NORM_EPSILON
        self._weights = {
            name: torch.from_numpy(weights[name].astype(np.float32, order="C"))
            for name in network.weight_names
        }
        self._observations = observations
        self._actions = actions
        first = self._weights[network.to_actions[0].weight]
        self._channels = first.shape[1] if first.ndim == 4 else None
        self.batch_size = 16 if self._channels is None else 4

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        network = self._network
        with torch.inference_mode():
            features = self._run(network.trunk, self._prepare(np.asarray(step.observations)))
            latent = self._run(network.actor[:-1], features)
            value = self._run(network.critic, features)[:, 0].numpy() if network.critic else None
            actions, signals = self._choose(
                self._run(network.actor[-1:], latent).numpy(), latent, value, step
            )
        if value is not None:
            signals.setdefault("value", value)
        return PolicyOutput(actions=distributions.inside(actions, self._actions), signals=signals)

    def move_convolutions(self, target: Any) -> None:
        """Run the layers that lead from an image to the actions on another device."""
        if self._channels is not None:
            for layer in self._network.to_actions:
                for name in filter(None, (layer.weight, layer.bias, *layer.norm)):
                    self._weights[name] = self._weights[name].to(target)
            self.batch_size = CUDA_ROWS

    def _prepare(self, observations: Array) -> Tensor:
        if isinstance(self._observations, spaces.Discrete):
            indices = torch.tensor(observations - self._observations.start).clamp(min=0)
            observations = functional.one_hot(indices, int(self._observations.n)).numpy()
        if self._scaler is not None:
            observations = self._scaler.apply(observations.reshape(len(observations), -1), self._reading)
        inputs = torch.from_numpy(observations.astype(np.float32))
        if self._channels is None:
            return inputs.reshape(len(inputs), -1)
        images = inputs if inputs.shape[1] == self._channels else inputs.permute(0, 3, 1, 2)
        if self._reading.pixels != "bytes":
            images = images / 255.0
        for start, end in self._network.blank_rows:
            images[:, :, start:end] = 0
        return images - self._weights[self._network.background] if self._network.background else images

    def _run(self, layers: Sequence[Layer], values: Tensor) -> Tensor:
        for layer in layers:
            weight, bias = self._weights[layer.weight], self._weights[layer.bias] if layer.bias else None
            values = values.to(weight)
            if weight.ndim == 4:
                values = functional.conv2d(values, weight, bias, layer.stride)
            else:
                if values.ndim == 4:
                    values = (values.permute(0, 2, 3, 1) if self._network.channels_last else values).flatten(
                        1
                    )
                values = functional.linear(values, weight, bias)
            if layer.norm and self._reading.norm_order != "after":
                values = self._normalise(layer, values)
            if layer.activation:
                values = getattr(functional, self._reading.activation or layer.activation)(values)
            if layer.norm and self._reading.norm_order == "after":
                values = self._normalise(layer, values)
        return values.to("cpu", torch.float32)

    def _normalise(self, layer: Layer, values: Tensor) -> Tensor:
        gain, offset, *moments = (self._weights[name] for name in layer.norm)
        if moments:
            return functional.batch_norm(values, moments[0], moments[1], gain, offset, eps=self._norm_epsilon)
        return functional.layer_norm(values, gain.shape, gain, offset, self._norm_epsilon)

    def _choose(self, outputs: Array, latent: Tensor, value: Array | None, step: PolicyInput) -> Choice:
        network, space = self._network, self._actions
        head = _HEADS.get(self._reading.outputs, network.head)
        if head == "action_values":
            if network.atoms:
                atoms = self._weights[network.atoms].flatten()
                outputs = (
                    torch.from_numpy(outputs).view(len(outputs), -1, len(atoms)).softmax(dim=2) @ atoms
                ).numpy()
            if value is not None and network.head == "action_values":
                outputs = value[:, None] + outputs - outputs.mean(axis=1, keepdims=True)
            return distributions.epsilon_greedy(outputs, 0.0, step)
        if isinstance(space, spaces.MultiDiscrete):
            return distributions.multi_categorical(outputs, space.nvec, step)
        if isinstance(space, spaces.MultiBinary):
            return distributions.bernoulli(outputs, step)
        if not isinstance(space, spaces.Box):
            actions, signals = distributions.categorical(outputs, step)
            # Plain scores may be Q-values, and a softmax of those is no policy's probabilities.
            return actions, signals if head == "categorical" else {}
        reading = self._reading if self._reading.action_scale is not None else _own_reading(network)
        actions, signals = self._squashed(outputs, latent, step, squash=reading.squash == "tanh")
        return scaled_actions(actions, reading, space, self._action_range), signals

    def _squashed(self, outputs: Array, latent: Tensor, step: PolicyInput, *, squash: bool) -> Choice:
        """Noise with a spread for each state goes in before tanh, as in SAC; other noise after, as in PPO."""
        network = self._network
        if network.deviation_layer:
            raw = self._run([network.deviation_layer], latent)
            log_deviation = -5 + 3.5 * (raw.tanh() + 1) if network.smooth_deviation else raw.clamp(-20, 2)
            return distributions.gaussian(outputs, log_deviation.exp().numpy(), step, squash=squash)
        means = np.tanh(outputs) if squash else outputs
        if network.log_deviation:
            deviation = self._weights[network.log_deviation].flatten().exp().numpy()
            return distributions.gaussian(means, deviation, step)
        return means, {}


def _own_reading(network: Network) -> Reading:
    """For formats whose head is their own rule."""
    is_squashed = not network.log_deviation and (network.deviation_layer or network.head == "tanh")
    return _SQUASHED if is_squashed else _AS_THEY_STAND
