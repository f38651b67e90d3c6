"""The network of a cloned policy."""

import numpy as np
import torch
from torch import Tensor, nn

from rollscope.episode import Array
from rollscope.policies.layers import Layer

_BACKGROUND_FRAMES = 1024
_CONTRAST = 8


class CloneNet(nn.Module):
    """The Nature CNN on uint8 [B, 84, 84, 4]; two hidden layers on standardised vectors."""

    mean: Tensor
    scale: Tensor
    background: Tensor | None

    def __init__(self, observations: Array, outputs: int, width: int, *, centre: bool = False) -> None:
        """With `centre`, the mean frame is subtracted, so that a ball of two pixels stands out."""
        super().__init__()
        self._on_frames = observations.ndim > 2
        self.register_buffer("background", None, persistent=False)
        if self._on_frames and centre:
            some = observations[:: -(-len(observations) // _BACKGROUND_FRAMES)]
            self.background = torch.tensor(some.mean(axis=0, dtype=np.float32)).permute(2, 0, 1) / 255
        layers: list[nn.Module] = []
        if self._on_frames:
            for before, after, kernel, stride in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
                layers += [nn.Conv2d(before, after, kernel, stride), nn.ReLU()]
            layers += [nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, outputs)]
        else:
            spread = observations.std(axis=0)
            self.register_buffer("mean", torch.tensor(observations.mean(axis=0)))
            self.register_buffer("scale", torch.tensor(np.where(spread > 1e-6, spread, 1)))
            for before in (observations.shape[1], width):
                layers += [nn.Linear(before, width), nn.ReLU()]
            layers.append(nn.Linear(width, outputs))
        self.layers = nn.Sequential(*layers)

    def hidden(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(next(self.parameters()).device)
        signal = inputs.permute(0, 3, 1, 2) / 255 if self._on_frames else (inputs - self.mean) / self.scale
        if self.background is not None:
            signal = _CONTRAST * (signal - self.background)
        for layer in list(self.layers)[:-1]:
            signal = layer(signal)
        return signal

    def forward(self, inputs: Tensor) -> Tensor:
        """Inputs and outputs are on the CPU, wherever the weights are."""
        outputs: Tensor = self.layers[-1](self.hidden(inputs))
        return outputs.cpu()

    def as_layers(self) -> tuple[tuple[Layer, ...], dict[str, Array]]:
        """The same function as data, with the standardisation folded into the first layer."""
        weights = {
            name: tensor.cpu().numpy().astype(np.float64) for name, tensor in self.layers.state_dict().items()
        }
        if self.background is not None:
            weights["0.weight"] *= _CONTRAST
            weights["background"] = self.background.cpu().numpy()
        if not self._on_frames:
            weights["0.weight"] /= self.scale.cpu().numpy()
            weights["0.bias"] -= weights["0.weight"] @ self.mean.cpu().numpy()
        layers = tuple(
            Layer(
                weight=f"{index}.weight",
                bias=f"{index}.bias",
                stride=layer.stride[0] if isinstance(layer, nn.Conv2d) else 1,
                activation=None if layer is self.layers[-1] else "relu",
            )
            for index, layer in enumerate(self.layers)
            if isinstance(layer, nn.Conv2d | nn.Linear)
        )
        return layers, weights
