"""IMPALA's residual network, which turns football's minimaps or any image into a vector. Imports torch."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rollscope.episode import Array

_CHANNELS = (16, 32, 32, 32)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, maps: Tensor) -> Tensor:
        return maps.add(self.conv2(self.conv1(maps.relu()).relu()))


class _Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.rblock1, self.rblock2 = _Residual(outputs), _Residual(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        halved = functional.max_pool2d(self.conv(maps), 3, stride=2, padding=1)
        return self.rblock2.forward(self.rblock1(halved))


class ImageEncoder(nn.Module):
    """Its layers are named as in the `f_e` entry of a model file."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        height, width, channels = shape
        self.net = nn.Sequential(*(_Stage(*sizes) for sizes in pairwise((channels, *_CHANNELS))))
        shrink = 2 ** len(_CHANNELS)
        self.size = _CHANNELS[-1] * math.ceil(height / shrink) * math.ceil(width / shrink)

    def forward(self, images: Tensor) -> Tensor:
        """[B, height, width, channels] from 0 to 255, to [B, size]."""
        maps: Tensor = self.net(images.permute(0, 3, 1, 2).float() / 255)
        return maps.relu().flatten(1)


def frozen_encoder(weights: Mapping[str, Array], shape: tuple[int, ...]) -> Callable[[Array], Array]:
    with torch.device("meta"):
        encoder = ImageEncoder(shape)
    tensors = {name: torch.tensor(weights[name], dtype=torch.float32) for name in encoder.state_dict()}
    encoder.load_state_dict(tensors, assign=True)

    def encode(images: Array) -> Array:
        with torch.no_grad():
            return encoder.forward(torch.tensor(images)).numpy()

    return encode
