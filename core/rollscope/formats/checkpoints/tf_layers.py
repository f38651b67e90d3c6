"""TensorFlow variables in torch's layout, and the layers that their names spell out."""

import itertools
from collections.abc import Iterable, Mapping

from rollscope.episode import Array
from rollscope.policies.layers import NATURE_STRIDES, Layer, Network, Shapes

_KERNEL_AND_BIAS = (("w", "b"), ("kernel", "bias"), ("weights", "biases"))
_KERNELS = tuple(f"/{kernel}" for kernel, _ in _KERNEL_AND_BIAS)


def torch_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Kernels go from [height, width, in, out] and [in, out]; biases such as [1, 32, 1, 1] are flattened."""
    if name.endswith(_KERNELS):
        return tuple(shape[axis] for axis in _axes(len(shape)))
    return (max(shape, default=1),)


def torch_layout(variables: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name: array.transpose(_axes(array.ndim)) if name.endswith(_KERNELS) else array.reshape(-1)
        for name, array in variables.items()
    }


def _axes(dimensions: int) -> tuple[int, ...]:
    return (3, 2, 0, 1) if dimensions == 4 else tuple(reversed(range(dimensions)))


def find_layer(
    shapes: Shapes, scope: str, activation: str | None = None, stride: int = 1, norm: str = ""
) -> Layer | None:
    for kernel, bias in _KERNEL_AND_BIAS:
        if f"{scope}/{kernel}" in shapes and f"{scope}/{bias}" in shapes:
            gain_and_offset = (f"{norm}/gamma", f"{norm}/beta")
            return Layer(
                weight=f"{scope}/{kernel}",
                bias=f"{scope}/{bias}",
                stride=stride,
                norm=gain_and_offset if all(name in shapes for name in gain_and_offset) else (),
                activation=activation,
            )
    return None


def required_layer(shapes: Shapes, *scopes: str) -> Layer:
    for scope in scopes:
        if layer := find_layer(shapes, scope):
            return layer
    raise ValueError(f"it has no layer {scopes[0]}")


def nature_cnn(shapes: Shapes, scope: str) -> tuple[Layer, ...]:
    """c1, c2, c3 and fc1, if the scope has them. They use ReLU whatever the rest of the network does."""
    convolutions = [
        find_layer(shapes, f"{scope}c{n}", "relu", stride) for n, stride in enumerate(NATURE_STRIDES, 1)
    ]
    if convolutions[0] is None:
        return ()
    return tuple(filter(None, [*convolutions, find_layer(shapes, f"{scope}fc1", "relu")]))


def dense_stack(shapes: Shapes, scope: str, names: Iterable[str], activation: str) -> tuple[Layer, ...]:
    """The layers with these names, up to the first that is absent, each with its LayerNorm if any."""
    found = (
        find_layer(shapes, scope + name, activation, norm=scope + norm)
        for name, norm in zip(names, repeated("LayerNorm"), strict=False)
    )
    return tuple(filter(None, itertools.takewhile(bool, found)))


def numbered(stem: str) -> Iterable[str]:
    return (f"{stem}{index}" for index in itertools.count())


def repeated(name: str) -> Iterable[str]:
    """How TensorFlow names layers that are given no name: `dense`, `dense_1`, `dense_2`."""
    return (f"{name}_{index}" if index else name for index in itertools.count())


def check_all_used(network: Network, names: Iterable[str]) -> None:
    """A layer that was overlooked, such as an LSTM, would leave a network that runs and is wrong."""
    if unused := sorted(set(names) - set(network.weight_names)):
        raise ValueError(f"its layer {unused[0]} is of a kind that is not supported")
