"""A feed-forward network as data: what formats without a class of their own are read into."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from rollscope.rollout_options import Activation

Shapes = Mapping[str, tuple[int, ...]]
"""Of weights in torch's layout: dense [out, in], kernels [out, in, height, width]."""
Head = Literal["categorical", "gaussian", "squashed_gaussian", "tanh", "beta", "action_values", "plain"]
"""`plain` outputs are the scores of discrete actions, or continuous actions as they stand."""

ACTIVATIONS: tuple[str, ...] = get_args(Activation)
NATURE_STRIDES = (4, 2, 1)


@dataclass(frozen=True, kw_only=True)
class Layer:
    weight: str
    bias: str | None
    stride: int = 1
    norm: Sequence[str] = ()
    """The gain and offset of a layer normalisation; with a mean and a variance too, of a batch one."""
    activation: str | None = None
    slope: str | None = None
    """The weight of a PReLU, which is then its activation."""

    @property
    def weight_names(self) -> list[str]:
        return list(filter(None, (self.weight, self.bias, *self.norm, self.slope)))


@dataclass(frozen=True, kw_only=True)
class Network:
    """Observations pass through `trunk`, then through `actor` and, beside it, `critic`."""

    trunk: tuple[Layer, ...] = ()
    actor: tuple[Layer, ...]
    critic: tuple[Layer, ...] = ()
    """V(s). Under `action_values`, the value stream of a duelling network."""
    head: Head
    log_deviation: str | None = None
    """One learned vector, for a `gaussian` head."""
    deviation_layer: Layer | None = None
    """Reads what the actor's last layer reads, for a `squashed_gaussian` head."""
    may_end_in_spreads: bool = False
    """With half as many continuous actions as outputs, the first half are their means."""
    smooth_deviation: bool = False
    """CleanRL's SAC maps its output into [-5, 2] with tanh; the others clip it to [-20, 2]."""
    beta_layer: Layer | None = None
    """For a `beta` head. It reads what the actor's last layer reads, which gives alpha."""
    atoms: str | None = None
    """The support of a C51 network."""
    per_action: int = 1
    """How many quantiles or atoms each action has, where something other than `atoms` shows that."""
    twins: tuple[tuple[Layer, ...], ...] = ()
    """More Q networks like `actor`. Their action values are averaged with its own."""
    channels_last: bool = False
    """TensorFlow flattens the last feature map by height, width, channel; torch by channel first."""
    blank_rows: Sequence[Sequence[int]] = ()
    background: str | None = None
    """[channels, height, width] in 0..1, subtracted from each image."""

    @property
    def to_actions(self) -> tuple[Layer, ...]:
        return self.trunk + self.actor

    @property
    def weight_names(self) -> list[str]:
        heads = filter(None, [self.deviation_layer, self.beta_layer])
        layers = itertools.chain(self.to_actions, self.critic, heads, *self.twins)
        names = [name for layer in layers for name in layer.weight_names]
        return list(filter(None, [*names, self.log_deviation, self.atoms, self.background]))

    def sees_images(self, shapes: Shapes) -> bool:
        return len(shapes[self.to_actions[0].weight]) == 4

    def output_size(self, shapes: Shapes) -> int:
        each = math.prod(shapes[self.atoms]) if self.atoms else self.per_action
        return shapes[self.actor[-1].weight][0] // each


@dataclass(frozen=True, kw_only=True)
class Critics:
    """Dense networks that share no layer with the policy. The lowest estimate counts."""

    networks: tuple[tuple[Layer, ...], ...]
    sees_actions: bool
    """Q(s, a). The action follows the inputs of whichever layer has room for it."""
    sees_outputs: bool
    """The action as the actor gave it, before it was mapped to the env's bounds."""


def input_shape(layers: Sequence[Layer], shapes: Shapes) -> tuple[int, ...]:
    """(inputs,), or (channels, side, side) of the smallest square image that the layers accept.

    Raises:
        ValueError: if the layers do not connect.
    """
    if not layers:
        raise ValueError("it has no layers")
    needed: tuple[int, ...] = ()
    for layer in reversed(layers):
        shape = shapes[layer.weight]
        vectors = [name for name in (layer.bias, *layer.norm) if name]
        if len(shape) not in (2, 4) or 0 in shape or any(shapes[name] != shape[:1] for name in vectors):
            raise ValueError(f"{layer.weight} is neither a dense nor a convolutional layer")
        if len(shape) == 4 and len(needed) == 1:
            side = math.isqrt(needed[0] // shape[0])
            needed = (shape[0], side, side) if shape[0] * side * side == needed[0] else ()
        if (needed or layer is not layers[-1] or len(shape) == 4) and (
            needed[:1] != shape[:1] or len(needed) != len(shape) - 1
        ):
            raise ValueError(f"the output of {layer.weight} does not fit the layer after it")
        needed = (
            shape[1:] if len(shape) == 2 else (shape[1], *[(needed[1] - 1) * layer.stride + shape[2]] * 2)
        )
    return needed


def describe_layers(layers: Sequence[Layer], shapes: Shapes) -> str:
    """Such as `64 tanh → 64 tanh → 2`."""
    parts = []
    for layer in layers:
        shape = shapes[layer.weight]
        size = (
            f"conv {shape[0]}×{shape[2]}×{shape[3]} stride {layer.stride}"
            if len(shape) == 4
            else str(shape[0])
        )
        activation = "prelu" if layer.slope else layer.activation
        parts.append(" ".join(filter(None, [size, "norm" if layer.norm else None, activation])))
    return " → ".join(parts)
