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
from rollscope.policies.layers import Critics, Layer, Network
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.policies.reading import DISTRIBUTIONS, ActionRange, Reading, Scaler, scaled_actions

_TENSORFLOW_NORM_EPSILON, _TORCH_NORM_EPSILON = 1e-12, 1e-5
_HEADS = {"logits": "categorical"} | dict.fromkeys(("values", *DISTRIBUTIONS), "action_values")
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
        critics: Critics | None = None,
    ) -> None:
        self._network = network
        self._critics = critics
        self._reading = reading or Reading()
        self._scaler = scaler if self._reading.scaler == "scaled" else None
        self._action_range = action_range
        self._norm_epsilon = _TENSORFLOW_NORM_EPSILON if reading is None else _TORCH_NORM_EPSILON
        apart = [
            name
            for one in (critics.networks if critics else ())
            for layer in one
            for name in layer.weight_names
        ]
        self._weights = {
            name: torch.from_numpy(weights[name].astype(np.float32, order="C"))
            for name in (*network.weight_names, *apart)
        }
        self._observations = observations
        self._actions = actions
        first = self._weights[network.to_actions[0].weight]
        self._channels = first.shape[1] if first.ndim == 4 else None
        self.batch_size = 16 if self._channels is None else 4

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        network, space = self._network, self._actions
        with torch.inference_mode():
            inputs = self._prepare(np.asarray(step.observations))
            features = self._run(network.trunk, inputs)
            latent = self._run(network.actor[:-1], features)
            outputs = self._run(network.actor[-1:], latent).numpy()
            if network.twins:
                outputs = np.mean(
                    [outputs, *(self._run(one, features).numpy() for one in network.twins)], axis=0
                )
            value = self._run(network.critic, features).numpy() if network.critic else None
            if isinstance(space, spaces.Box):
                actions, signals, taken = self._continuous(outputs[:, : space.low.size], latent, space, step)
            else:
                actions, signals = self._discrete(outputs, value, step)
                taken = actions
            if self._critics:
                signals["value"] = self._lowest_value(self._critics, inputs, taken)
        if value is not None and network.head != "action_values":
            signals.setdefault("value", value[:, 0])
        return PolicyOutput(actions=distributions.inside(actions, space), signals=signals)

    def move_convolutions(self, target: Any) -> None:
        """Run the layers that lead from an image to the actions on another device."""
        if self._channels is not None:
            for layer in self._network.to_actions:
                for name in layer.weight_names:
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
            if layer.slope:
                values = functional.prelu(values, self._weights[layer.slope].to(values))
            elif layer.activation:
                values = getattr(functional, self._reading.activation or layer.activation)(values)
            if layer.norm and self._reading.norm_order == "after":
                values = self._normalise(layer, values)
        return values.to("cpu", torch.float32)

    def _normalise(self, layer: Layer, values: Tensor) -> Tensor:
        gain, offset, *moments = (self._weights[name] for name in layer.norm)
        if moments:
            return functional.batch_norm(values, moments[0], moments[1], gain, offset, eps=self._norm_epsilon)
        return functional.layer_norm(values, gain.shape, gain, offset, self._norm_epsilon)

    def _lowest_value(self, critics: Critics, inputs: Tensor, actions: Array) -> Array:
        estimates, taken = [], torch.from_numpy(actions.astype(np.float32)).reshape(len(inputs), -1)
        for layers in critics.networks:
            values = inputs
            for layer in layers:
                weight = self._weights[layer.weight]
                values = torch.cat([values, taken], dim=1) if weight.shape[1] > values.shape[1] else values
                values = functional.linear(values, weight, self._weights[str(layer.bias)])
                values = getattr(functional, layer.activation)(values) if layer.activation else values
            estimates.append(values[:, 0])
        return torch.stack(estimates).amin(dim=0).numpy()

    def _discrete(self, outputs: Array, value: Array | None, step: PolicyInput) -> Choice:
        space, head = self._actions, _HEADS.get(self._reading.outputs or "", self._network.head)
        if isinstance(space, spaces.MultiDiscrete):
            return distributions.multi_categorical(outputs, space.nvec, step)
        if isinstance(space, spaces.MultiBinary):
            return distributions.bernoulli(outputs, step)
        if head == "action_values":
            return self._by_action_values(outputs, value, step)
        actions, signals = distributions.categorical(outputs, step)
        # Plain scores may be Q-values, and a softmax of those is no policy's probabilities.
        return actions, signals if head == "categorical" else {}

    def _by_action_values(self, outputs: Array, value: Array | None, step: PolicyInput) -> Choice:
        network, count = self._network, spaces.flatdim(self._actions)
        kind = self._reading.outputs or ("atoms" if network.atoms else "values")
        if kind.endswith("_first"):
            table = outputs.reshape(len(outputs), -1, count).swapaxes(1, 2)
        else:
            table = outputs.reshape(len(outputs), count, -1)
        if value is not None and network.head == "action_values":
            table = value[:, None] + table - table.mean(axis=1, keepdims=True)
        if not kind.startswith("atoms"):
            return distributions.epsilon_greedy(table.mean(axis=2), 0.0, step)
        # Evenly spaced atoms rank the actions alike over any range. Only the value needs the real one.
        atoms = (
            self._weights[network.atoms].flatten() if network.atoms else torch.linspace(-1, 1, table.shape[2])
        )
        means = (torch.from_numpy(table).softmax(dim=2) @ atoms).numpy()
        actions, signals = distributions.epsilon_greedy(means, 0.0, step)
        return actions, signals if network.atoms else {}

    def _continuous(
        self, outputs: Array, latent: Tensor, space: spaces.Box, step: PolicyInput
    ) -> tuple[Array, dict[str, Array], Array]:
        """The actions, their signals, and the actions as a critic takes them."""
        network = self._network
        reading = self._reading if self._reading.action_scale is not None else _own_reading(network)
        actions, signals = self._squashed(outputs, latent, step, squash=reading.squash == "tanh")
        scaled = scaled_actions(actions, reading, space, self._action_range)
        if self._critics and self._critics.sees_outputs:
            taken = actions * space.high.reshape(-1) if reading.action_scale == "twice" else actions
        else:
            taken = distributions.inside(scaled, space)
        return scaled, signals, taken

    def _squashed(self, outputs: Array, latent: Tensor, step: PolicyInput, *, squash: bool) -> Choice:
        """Noise with a spread for each state goes in before tanh, as in SAC; other noise after, as in PPO."""
        network = self._network
        if network.beta_layer:
            least = float(self._reading.squash != "beta_mode")  # A mode is the mean with 1 taken from both.
            pair = outputs, self._run([network.beta_layer], latent).numpy()
            alpha, beta = (np.logaddexp(one, 0) + least for one in pair)
            return 2 * alpha / (alpha + beta) - 1, {}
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
