"""The reward networks in torch: the published ones, under their own tensor names, and AIRL's on frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.formats.reward_files.params import CONVOLUTIONS, LAST_MAP_CELLS
from rollscope.progress import Progress


class RewardNet(nn.Module):
    """Convolutions or `fc0`, then `fc1`, an optional linear `fc_mu` embedding, and the `fc2` head."""

    input_mean: Tensor
    input_scale: Tensor

    def __init__(
        self,
        *,
        channels: tuple[int, ...] = (),
        inputs: int = 0,
        width: int = 64,
        embedding: int | None = None,
    ) -> None:
        """Give the four `channels` for frames, or the number of `inputs` for vectors."""
        super().__init__()
        self.on_frames = bool(channels)
        if channels:
            sizes = zip((FRAME_SHAPE[-1], *channels), channels, strict=False)
            for (name, (kernel, stride)), (before, after) in zip(CONVOLUTIONS.items(), sizes, strict=True):
                self.add_module(name, nn.Conv2d(before, after, kernel, stride))
        else:
            self.register_buffer("input_mean", torch.zeros(inputs))
            self.register_buffer("input_scale", torch.ones(inputs))
            self.fc0 = nn.Linear(inputs, width)
        self.fc1 = nn.Linear(channels[-1] * LAST_MAP_CELLS if channels else width, width)
        self.fc_mu = nn.Linear(width, embedding) if embedding else None
        self.fc2 = nn.Linear(embedding or width, 1)

    @classmethod
    def from_weights(cls, weights: Mapping[str, Array]) -> Self:
        net = cls(
            channels=tuple(len(weights[f"{name}.bias"]) for name in CONVOLUTIONS if "conv1.bias" in weights),
            inputs=len(weights.get("input_mean", ())),
            width=len(weights["fc1.bias"]),
            embedding=len(weights.get("fc_mu.bias", ())),
        )
        # MAP files have no bias in their head.
        complete = {"fc2.bias": np.zeros(1), **weights}
        net.load_state_dict({name: torch.tensor(array).float() for name, array in complete.items()})
        return net

    def weights(self) -> dict[str, Array]:
        return {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}

    def scaled(self, inputs: Tensor) -> Tensor:
        """Frames as [B, 4, 84, 84] in 0..1; vectors standardised by the frozen statistics."""
        if self.on_frames:
            return inputs.permute(0, 3, 1, 2) / 255
        return (inputs - self.input_mean) / self.input_scale

    def hidden(self, inputs: Tensor) -> Tensor:
        """The activated `fc1` units."""
        signal = self.scaled(inputs)
        for name in CONVOLUTIONS if self.on_frames else ("fc0",):
            signal = functional.leaky_relu(self.get_submodule(name)(signal))
        return functional.leaky_relu(self.fc1(signal.flatten(1)))

    def features(self, inputs: Tensor) -> Tensor:
        hidden = self.hidden(inputs)
        return hidden if self.fc_mu is None else self.fc_mu(hidden)

    def numpy_features(self, inputs: Array) -> Array:
        with torch.inference_mode():
            return self.features(torch.from_numpy(inputs).to(self.fc2.weight.device)).cpu().numpy()


_NATURE_CNN = ((32, 8, 4, 20), (64, 4, 2, 9), (64, 3, 1, 7))
"""Channels, kernel, stride, and the side of the map that comes out."""
_LAST_MAP = (64, 7, 7)
_CNN_FEATURES = 64 * 7 * 7
_SIDE, _STACK, _CODE, _LEAK = 84, 4, 64, 0.2
_VAE_BATCH = 32


@dataclass(frozen=True, kw_only=True)
class FrameDesign:
    """What g or h is shown, and how it is built."""

    actions: int
    """The length of the one-hot action; 0 for a function of the state alone."""
    newest_frame: bool
    hidden_rows: Sequence[Sequence[int]]
    mlp: bool
    vae: bool
    width: int

    @property
    def channels(self) -> int:
        return 1 if self.newest_frame else _STACK

    def pixels(self, frames: Tensor) -> Tensor:
        """[B, channels, 84, 84] in 0..1, from uint8 [B, 84, 84, 4]."""
        shown = frames[..., -self.channels :].permute(0, 3, 1, 2) / 255
        for start, stop in self.hidden_rows:
            shown[:, :, start:stop] = 0
        return shown


class _Affine(nn.Module):
    """A learned gain and offset for every element."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.gain, self.offset = nn.Parameter(torch.ones(shape)), nn.Parameter(torch.zeros(shape))

    def forward(self, signal: Tensor) -> Tensor:
        return functional.leaky_relu(torch.addcmul(self.offset, signal, self.gain), _LEAK)


def _convolutions(channels: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for after, kernel, stride, side in _NATURE_CNN:
        layers += [nn.Conv2d(channels, after, kernel, stride), _Affine(after, side, side)]
        channels = after
    return [*layers, nn.Flatten()]


class FrameReward(nn.Module):
    """The Nature CNN, or an MLP on pixels or on a frozen encoder's codes. `fc2` is its linear head."""

    def __init__(self, design: FrameDesign) -> None:
        super().__init__()
        self.design = design
        if design.vae:
            body, size = [*_convolutions(design.channels), nn.Linear(_CNN_FEATURES, _CODE)], _CODE
        elif design.mlp:
            body, size = [nn.Flatten()], design.channels * _SIDE**2
        else:
            body, size = _convolutions(design.channels), _CNN_FEATURES
        self.body = nn.Sequential(*body).requires_grad_(not design.vae)
        is_mlp = design.vae or design.mlp
        width = design.width if is_mlp else 512
        first = nn.Linear(size + design.actions, width)
        rest = [nn.ReLU(), nn.Linear(width, width), nn.ReLU()] if is_mlp else [_Affine(width)]
        self.joined = nn.Sequential(first, *rest)
        self.fc2 = nn.Linear(width, 1)

    @classmethod
    def from_weights(cls, design: FrameDesign, weights: Mapping[str, Array]) -> Self:
        net = cls(design)
        net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return net

    def features(self, frames: Tensor, actions: Tensor) -> Tensor:
        signal = self.body(self.design.pixels(frames))
        if self.design.actions:
            signal = torch.cat([signal, functional.one_hot(actions, self.design.actions)], dim=1)
        joined: Tensor = self.joined(signal)
        return joined

    def forward(self, frames: Tensor, actions: Tensor) -> Tensor:
        rewards: Tensor = self.fc2(self.features(frames, actions))
        return rewards[:, 0]


def fit_encoder(
    net: FrameReward, frames: Array, rows: Array, steps: int, rng: np.random.Generator, progress: Progress
) -> None:
    """Train the net's body as a VAE's encoder on these rows of `frames`, then freeze it again."""
    encoder, spread = net.body.requires_grad_(True), nn.Linear(_CNN_FEATURES, _CODE)
    decoder = nn.Sequential(nn.Linear(_CODE, _CNN_FEATURES), nn.Unflatten(1, _LAST_MAP))
    inputs = [net.design.channels, *(channels for channels, *_ in _NATURE_CNN)]
    for before, (after, kernel, stride, _) in reversed(list(zip(inputs, _NATURE_CNN, strict=False))):
        decoder.extend([nn.ReLU(), nn.ConvTranspose2d(after, before, kernel, stride)])
    device = net.fc2.weight.device
    optimiser = torch.optim.Adam(nn.ModuleList([encoder, spread, decoder]).to(device).parameters(), 1e-3)
    for step in range(1, steps + 1):
        pixels = net.design.pixels(torch.from_numpy(frames[rng.choice(rows, _VAE_BATCH)]).to(device))
        features = encoder[:-1](pixels)
        mean, log_variance = encoder[-1](features), spread(features).clamp(-10, 4)
        drawn = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        # A pixel's noise is taken to be 0.07, or the few pixels that move would not be worth encoding.
        loss = (100 * (drawn - pixels).square().sum() + divergence) / _VAE_BATCH
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        progress(step, steps)
    encoder.requires_grad_(False).zero_grad()
