"""The convolutional trunk of most Atari agents, in NumPy.

From one step to the next, most of a screen stays as it was. So each episode keeps its feature maps, and
only the cells that see a changed pixel are computed again.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rollscope.episode import Array
from rollscope.policies.layers import NATURE_STRIDES
from rollscope.policies.mlp import MlpPolicy
from rollscope.policies.protocol import CRITIC_INPUTS, PolicyInput, PolicyOutput

CNN_ROWS = 8
_PANEL_UNITS = 16
"""So many of the dense layer's units fit in a core's cache, where they stay for the next row."""


class NatureCnnPolicy:
    """Each row is computed in products of its own, so padding is skipped and changes no rounding.

    Args:
        layers: the weight and bias of three convolutions and one dense layer, in torch's layout.
        shape: of the images as it was trained on them: channels, height, width.
        head: acts on the features.

    Raises:
        ValueError: if the layers do not connect.
    """

    batch_size = CNN_ROWS

    def __init__(
        self, layers: Sequence[tuple[Array, Array]], shape: tuple[int, ...], head: MlpPolicy
    ) -> None:
        *kernels, (weight, bias) = layers
        self._shape = shape
        self._head = head
        self._convolutions = []
        size = (*shape[1:], shape[0])
        for index, ((kernel, offset), stride) in enumerate(zip(kernels, NATURE_STRIDES, strict=True)):
            # The pixels' division by 255 is folded into the first kernel.
            self._convolutions.append(_Convolution(size, kernel if index else kernel / 255, offset, stride))
            size = self._convolutions[-1].output_shape
        by_cell = weight.reshape(len(bias), size[2], *size[:2]).transpose(0, 2, 3, 1)
        self._panels = by_cell.reshape(-1, 1, math.gcd(len(bias), _PANEL_UNITS), math.prod(size)).copy()
        self._bias = bias

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        images = np.asarray(step.observations)
        if images.shape[1:] == self._shape:
            images = images.transpose(0, 2, 3, 1)
        rows = list(range(len(images))) if step.live is None else step.live.nonzero()[0].tolist()
        kept: dict[int, _FeatureMaps] = step.state or {}
        features = np.zeros((len(images), len(self._bias)), np.float32)
        with np.errstate(all="ignore"):
            for row in rows:
                if step.starts[row]:
                    kept[row] = _FeatureMaps(self._convolutions, images[row])
                else:
                    kept[row].update(images[row])
            flat = np.array([kept[row].last for row in rows]).reshape(len(rows), -1, 1)
            sums = (self._panels @ flat).transpose(1, 0, 2, 3).reshape(len(rows), -1)
            features[rows] = np.maximum(sums + self._bias, 0)
        output = self._head.act(replace(step, observations=features, state=None))
        signals = dict(output.signals)
        if CRITIC_INPUTS in signals:  # The features are too many to keep for a whole game.
            signals["value"] = self._head.values(0, signals.pop(CRITIC_INPUTS))
        return PolicyOutput(actions=output.actions, signals=signals, state=kept)


class _Convolution:
    """With a ReLU, on maps of [height, width, channels]."""

    def __init__(self, input_shape: tuple[int, ...], kernel: Array, bias: Array, stride: int) -> None:
        filters, channels, height, width = kernel.shape
        if channels != input_shape[2] or bias.shape != (filters,):
            raise ValueError("a convolution does not fit its input")
        self._down, self._across = (
            _windows(input_shape[0], height, stride),
            _windows(input_shape[1], width, stride),
        )
        self.output_shape = (len(self._down), len(self._across), filters)
        self._kernel = kernel.transpose(2, 3, 1, 0).reshape(-1, filters).copy()
        self._bias = bias
        self._height, self._width, self._stride = height, width, stride

    def patches_of(self, maps: Array) -> Array:
        """A view, [rows, columns, lines]. Each line of a patch is one opaque item, which copies faster."""
        down, across, _ = maps.strides
        line = np.dtype((np.void, self._width * across))
        strides = (down * self._stride, across * self._stride, down)
        return np.ndarray((*self.output_shape[:2], self._height), line, maps, 0, strides)

    def update(self, patches: Array, dtype: np.dtype, changed: Array, outputs: Array) -> Array:
        """Compute the outputs that see a changed input, and return where those are."""
        reached: Array = self._down @ changed @ self._across.T > 0
        values = patches[reached].view(dtype).astype(np.float32, copy=False) @ self._kernel
        values += self._bias
        outputs[reached] = np.maximum(values, 0, out=values)
        return reached


class _FeatureMaps:
    """One episode's."""

    def __init__(self, convolutions: Sequence[_Convolution], image: Array) -> None:
        maps = [image.copy(), *(np.zeros(one.output_shape, np.float32) for one in convolutions)]
        self._image, self.last = maps[0], maps[-1]
        self._layers = [
            (one, one.patches_of(inputs), inputs.dtype, outputs)
            for one, inputs, outputs in zip(convolutions, maps, maps[1:], strict=False)
        ]
        self._spread(np.ones(image.shape[:2], dtype=bool))

    def update(self, image: Array) -> None:
        differs = np.ascontiguousarray(image != self._image)
        # Four channels' flags read as one number, which is far quicker than `any`.
        changed = differs.view(np.uint32)[..., 0] > 0 if image.shape[2] == 4 else differs.any(axis=2)
        self._image[:] = image
        self._spread(np.asarray(changed))

    def _spread(self, changed: Array) -> None:
        for convolution, patches, dtype, outputs in self._layers:
            changed = convolution.update(patches, dtype, changed.astype(np.float32), outputs)


def _windows(size: int, width: int, stride: int) -> Array:
    """[outputs, size], 1 where an output sees an input."""
    offsets = np.arange(size) - np.arange(0, size - width + 1, stride)[:, None]
    return ((offsets >= 0) & (offsets < width)).astype(np.float32)
