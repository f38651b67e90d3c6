"""AIRL's g and h on Atari frames, and the VAE whose codes they may read in place of pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rollscope.episode import Array
from rollscope.progress import Progress

_CONVOLUTIONS = ((32, 8, 4, 20), (64, 4, 2, 9), (64, 3, 1, 7))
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
    for after, kernel, stride, side in _CONVOLUTIONS:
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
        width = design.width if design.vae or design.mlp else 512
        first = nn.Linear(size + design.actions, width)
        rest = (
            [nn.ReLU(), nn.Linear(width, width), nn.ReLU()] if design.vae or design.mlp else [_Affine(width)]
        )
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
    inputs = [net.design.channels, *(channels for channels, *_ in _CONVOLUTIONS)]
    for before, (after, kernel, stride, _) in reversed(list(zip(inputs, _CONVOLUTIONS, strict=False))):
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
