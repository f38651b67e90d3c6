"""The convolutional trunk of most Atari agents, in NumPy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rollscope.episode import Array
from rollscope.policies.layers import NATURE_STRIDES
from rollscope.policies.protocol import Policy, PolicyInput, PolicyOutput

CNN_ROWS = 8


class NatureCnnPolicy:
    """Each image is convolved in products of its own, so padding is skipped and changes no rounding.
    The dense layer takes the whole batch, since reading its weights is most of its cost.

    Args:
        layers: the weight and bias of three convolutions and one dense layer, in torch's layout.
        shape: of the images as it was trained on them: channels, height, width.
        head: acts on the features.

    Raises:
        ValueError: if the layers do not connect.
    """

    batch_size = CNN_ROWS

    def __init__(self, layers: Sequence[tuple[Array, Array]], shape: tuple[int, ...], head: Policy) -> None:
        *kernels, (weight, bias) = layers
        self._shape = shape
        self._head = head
        self._image = maps = np.zeros((*shape[1:], shape[0]), np.float32)
        self._convolutions = []
        for index, ((kernel, offset), stride) in enumerate(zip(kernels, NATURE_STRIDES, strict=True)):
            # The pixels' division by 255 is folded into the first kernel.
            self._convolutions.append(_Convolution(maps, kernel if index else kernel / 255, offset, stride))
            maps = self._convolutions[-1].outputs
        by_channel = weight.reshape(len(bias), maps.shape[2], *maps.shape[:2])
        self._weight = np.ascontiguousarray(by_channel.transpose(0, 2, 3, 1)).reshape(len(bias), -1)
        self._bias = bias
        self._maps = np.zeros((CNN_ROWS, maps.size), np.float32)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        images = np.asarray(step.observations)
        if images.shape[1:] == self._shape:
            images = images.transpose(0, 2, 3, 1)
        with np.errstate(all="ignore"):
            for row in range(CNN_ROWS) if step.live is None else step.live.nonzero()[0].tolist():
                self._image[:] = images[row]
                for convolution in self._convolutions:
                    convolution.run()
                self._maps[row] = self._convolutions[-1].outputs.reshape(-1)
            features = np.maximum((self._weight @ self._maps.T).T + self._bias, 0)
        return self._head.act(replace(step, observations=features))


class _Convolution:
    """From one buffer to another, [height, width, channels] each, with a ReLU."""

    def __init__(self, inputs: Array, kernel: Array, bias: Array, stride: int) -> None:
        filters, channels, height, width = kernel.shape
        rows, columns = (inputs.shape[0] - height) // stride + 1, (inputs.shape[1] - width) // stride + 1
        if channels != inputs.shape[2] or bias.shape != (filters,) or min(rows, columns) < 1:
            raise ValueError("a convolution does not fit its input")
        self.outputs = np.zeros((rows, columns, filters), np.float32)
        self._kernel = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0)).reshape(-1, filters)
        self._sums = self.outputs.reshape(-1, filters)
        self._bias = np.tile(bias, (rows * columns, 1))
        self._patches = np.zeros((rows * columns, len(self._kernel)), np.float32)
        # A line of a patch lies in one piece. NumPy copies it several times faster as one opaque item.
        line = np.dtype((np.void, width * channels * inputs.itemsize))
        down, across, _ = inputs.strides
        self._lines = np.ndarray(
            (rows, columns, height), line, inputs, 0, (down * stride, across * stride, down)
        )
        self._patch_lines = self._patches.view(line).reshape(rows, columns, height)

    def run(self) -> None:
        self._patch_lines[:] = self._lines
        np.matmul(self._patches, self._kernel, out=self._sums)
        self._sums += self._bias
        np.maximum(self._sums, 0, out=self._sums)
