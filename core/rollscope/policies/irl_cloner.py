"""The network in atari-irl's cloner files: three convolutions, each with an affine for every element."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from rollscope.episode import Array
from rollscope.policies import distributions
from rollscope.policies.layers import NATURE_STRIDES
from rollscope.policies.protocol import PolicyInput, PolicyOutput

ARRAYS_PER_CONVOLUTION = 6
_EPSILON, _LEAK = 1e-3, 0.2


class ClonerPolicy:
    batch_size = 4

    def __init__(self, arrays: Sequence[Array]) -> None:
        """In TensorFlow's layout: for each convolution its kernel, bias, mean, variance, offset and scale;
        then the weights and bias that give the logits."""
        self._tensors = [torch.tensor(array, dtype=torch.float32) for array in arrays]

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        # It was trained on pixels from 0 to 255.
        signal = torch.from_numpy(np.asarray(step.observations, dtype=np.float32))
        with torch.inference_mode():
            for index, stride in enumerate(NATURE_STRIDES):
                first = index * ARRAYS_PER_CONVOLUTION
                kernel, bias, mean, variance, offset, scale = self._tensors[first:][:ARRAYS_PER_CONVOLUTION]
                maps = functional.conv2d(
                    signal.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1), bias.flatten(), stride
                )
                signal = (maps.permute(0, 2, 3, 1) - mean) * (variance + _EPSILON).rsqrt() * scale + offset
                signal = functional.leaky_relu(signal, _LEAK)
            logits = signal.flatten(1) @ self._tensors[-2] + self._tensors[-1]
        actions, signals = distributions.categorical(logits.numpy(), step)
        return PolicyOutput(actions=actions, signals=signals)
