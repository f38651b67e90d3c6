"""The reward network in torch. Its tensors carry the names of the published state dicts."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.formats.reward_files.params import CONVOLUTIONS, LAST_MAP_CELLS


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
        net.load_state_dict(
            {name: torch.tensor(array, dtype=torch.float32) for name, array in complete.items()}
        )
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
