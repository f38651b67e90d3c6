"""The one forward pass through dense layers in NumPy."""

from collections.abc import Callable, Iterable

import numpy as np

from rollscope.episode import Array

Activation = Callable[[Array], Array]
"""It may overwrite its argument."""
Dense = tuple[Array, Array, Activation | None]
"""A weight [..., in, out], a bias, and what follows them. Rounding depends on the weight's memory layout."""
ACTIVATIONS: dict[str, Activation] = {
    "Tanh": lambda values: np.tanh(values, out=values),
    "ReLU": lambda values: np.maximum(values, 0, out=values),
}


def run_layers(layers: Iterable[Dense], values: Array) -> Array:
    """[..., in] to [..., out]. The input is left as it is."""
    for weight, bias, activate in layers:
        values = values @ weight
        values += bias
        if activate is not None:
            values = activate(values)
    return values
