"""The tensor operations of dense and recurrent networks, in NumPy, under torch's names and arguments.

A reader of an exported network calls a `Recorder` for each operation in the file. Nothing else can be done.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from rollscope.episode import Array
from rollscope.policies.exported import Arrays, Graph, Node

_MOST_NUMBERS = 2**26
_FLOAT_TYPES = (5, 6, 7)
"""Torch's codes."""
_VIEWS = ("view", "reshape", "flatten", "squeeze", "unsqueeze", "slice", "select", "t", "transpose", "expand")


class UnknownOperationError(Exception):
    """The message says why the network cannot be run, as a clause."""


def _axes(dim: int | Sequence[int] | None) -> Any:
    return tuple(dim) if isinstance(dim, Sequence) else dim


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, dim=None, keepdim=False, dtype=None: function(x, axis=_axes(dim), keepdims=keepdim)


def _affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _gelu(x: Array, approximate: str = "none") -> Any:
    is_exact = approximate == "none"
    return x * (special.ndtr(x) if is_exact else 0.5 + 0.5 * np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def _layer_norm(
    x: Array,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *_: Any,
) -> Array:
    axes = tuple(range(-len(normalized_shape), 0))
    centred = x - x.mean(axes, keepdims=True)
    return _affine(centred / np.sqrt(x.var(axes, keepdims=True) + eps), weight, bias)


def _batch_norm(x: Array, weight: Any, bias: Any, mean: Array, variance: Array, *settings: Any) -> Array:
    training, _momentum, eps = settings[:3]
    if training or x.ndim != 2:
        raise UnknownOperationError("its batch normalisation is in training mode, or is not of vectors")
    return _affine((x - mean) / np.sqrt(variance + eps), weight, bias)


def _recurrent(x: Array, memory: Sequence[Array], weights: Sequence[Array]) -> Array:
    """One step of an LSTM, given (h, c), or of a GRU, given (h,). Gives the new ones, stacked."""
    layers, x, kept = len(memory[0]), x.reshape(-1), []
    for layer, own in enumerate(np.array_split(np.arange(len(weights)), layers)):
        from_input, from_state, input_bias, state_bias = [*(weights[i] for i in own), 0.0, 0.0][:4]
        h, c = memory[0][layer].reshape(-1), memory[-1][layer].reshape(-1)
        a, b = (
            part.reshape(-1, len(h)) for part in (from_input @ x + input_bias, from_state @ h + state_bias)
        )
        gates = special.expit(a + b)
        if len(memory) == 2:
            c = gates[1] * c + gates[0] * np.tanh(a[2] + b[2])
            x = gates[3] * np.tanh(c)
        else:
            x = (1 - gates[1]) * np.tanh(a[2] + gates[0] * b[2]) + gates[1] * h
        kept.append((x, c)[: len(memory)])
    return np.array(kept).swapaxes(0, 1).reshape(len(memory), *memory[0].shape)


_OPERATIONS: Mapping[str, Callable[..., Any]] = {
    "linear": lambda x, weight, bias=None: _affine(x @ weight.T, None, bias),
    "matmul": lambda x, other: x @ other,
    "addmm": lambda bias, x, weight, beta=1, alpha=1: beta * bias + alpha * (x @ weight),
    "add": lambda x, other, alpha=1: x + alpha * other,
    "sub": lambda x, other, alpha=1: x - alpha * other,
    "rsub": lambda x, other, alpha=1: other - alpha * x,
    "mul": lambda x, other: x * other,
    "div": lambda x, other: x / other,
    "pow": lambda x, exponent: np.power(x, exponent),
    "neg": lambda x: -x,
    "exp": lambda x: np.exp(x),
    "log": lambda x: np.log(x),
    "sqrt": lambda x: np.sqrt(x),
    "clamp": lambda x, min=None, max=None: np.clip(x, min, max),
    "hardtanh": lambda x, min_val=-1, max_val=1: np.clip(x, min_val, max_val),
    "tanh": lambda x: np.tanh(x),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, negative_slope=0.01: np.where(x > 0, x, negative_slope * x),
    "elu": _elu,
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "gelu": _gelu,
    "sigmoid": lambda x: special.expit(x),
    "silu": lambda x: x * special.expit(x),
    "softplus": lambda x, beta=1, threshold=20: np.logaddexp(0, beta * x) / beta,
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "softmax": lambda x, dim, dtype=None: special.softmax(x, dim),
    "log_softmax": lambda x, dim, dtype=None: special.log_softmax(x, dim),
    "logsumexp": _reduction(special.logsumexp),
    "sum": _reduction(np.sum),
    "mean": _reduction(np.mean),
    "argmax": _reduction(np.argmax),
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "recurrent": _recurrent,
    "view": lambda x, size: x.reshape(size),
    "reshape": lambda x, shape: x.reshape(shape),
    "flatten": lambda x, start=0, end=-1: x.reshape(*x.shape[:start], -1, *x.shape[end % x.ndim + 1 :]),
    "squeeze": lambda x, dim=None: x.squeeze(dim) if dim is None or x.shape[dim] == 1 else x,
    "unsqueeze": lambda x, dim: np.expand_dims(x, dim),
    "expand": lambda x, size: np.broadcast_to(x, size),
    "t": lambda x: x.T,
    "transpose": lambda x, first, second: x.swapaxes(first, second),
    "cat": lambda parts, dim=0: np.concatenate(parts, dim),
    "slice": lambda x, dim=0, start=None, end=None, step=1: x.swapaxes(0, dim)[start:end:step].swapaxes(
        0, dim
    ),
    "select": lambda x, dim, index: x.take(index, dim),
    "gather": lambda x, dim, index: np.take_along_axis(x, index, dim),
    "clone": lambda x: x,
}


@dataclass(eq=False)
class Value:
    """A tensor, with what it holds when the inputs are zero. An operation in place changes both fields."""

    name: str
    example: Array
    is_shared: bool = False
    """It is a weight, or a view shares its numbers."""


class Recorder:
    """Its methods raise `UnknownOperationError`, or what NumPy does for arguments that do not fit."""

    def __init__(self) -> None:
        self._inputs: dict[str, Array] = {}
        self._weights: dict[str, Array] = {}
        self._memory: dict[str, str] = {}
        self._nodes: list[Node] = []
        self._arguments: list[tuple[Any, Any]] = []

    def input(self, name: str, shape: Sequence[int]) -> Value:
        self._inputs[name] = _limited(np.broadcast_to(np.float32(0), shape)).copy()
        return Value(name, self._inputs[name])

    def weight(self, name: str, numbers: Array) -> Value:
        self._weights[name] = numbers
        return Value(name, numbers, is_shared=True)

    def remember(self, buffer: Value, new: Value) -> None:
        """A buffer that the network writes to is its memory. An episode starts it at zero."""
        if buffer.name not in self._weights or buffer.example.shape != new.example.shape:
            raise UnknownOperationError("it writes into part of a tensor")
        self._inputs[buffer.name], self._memory[buffer.name] = np.zeros_like(buffer.example), new.name
        buffer.name, buffer.example = new.name, new.example

    def call(self, operation: str, /, *arguments: Any, **keywords: Any) -> Any:
        first = arguments[0]
        match operation.removesuffix("_"):
            case "dropout" if arguments[2] and arguments[1]:
                raise UnknownOperationError("its dropout is on, as it was exported without calling eval()")
            case "dropout" | "detach" | "contiguous" | "alias" | "lift_fresh_copy":
                return first
            case "to":
                kind = next((one for one in (keywords.get("dtype"), *arguments) if type(one) is int), 6)
                if kind in _FLOAT_TYPES or first.example.dtype.kind != "f":
                    return first
            case "ones_like":
                return self.weight(f"ones {first.example.shape}", np.ones(first.example.shape, np.float32))
            case "broadcast_tensors":
                shape = np.broadcast_shapes(*(one.example.shape for one in first))
                return [
                    one if one.example.shape == shape else self.call("expand", one, shape) for one in first
                ]
            case "lstm" | "gru" if not arguments[7] and len(arguments[2]) in (
                2 * arguments[4],
                4 * arguments[4],
            ):
                memory = arguments[1] if operation == "lstm" else [arguments[1]]
                stacked = self.call("recurrent", first, memory, arguments[2])
                kept = [self.call("select", stacked, 0, part) for part in range(len(memory))]
                return [
                    self.call("view", self.call("select", kept[0], 0, -1), (*first.example.shape[:-1], -1)),
                    *kept,
                ]
            case name if name in _OPERATIONS and name == operation:
                return self._record(name, arguments, keywords)
            case name if name in _OPERATIONS and not first.is_shared:
                result = self._record(name, arguments, keywords)
                first.name, first.example = result.name, result.example
                return first
        raise UnknownOperationError(f"it uses the operation '{operation[:60]}', which is not read")

    def graph(self, outputs: Sequence[Value], origin: str = "") -> Graph:
        return Graph(
            inputs=self._inputs,
            outputs=[value.name for value in outputs],
            nodes=self._nodes,
            compile=self._compile,
            memory=self._memory,
            origin=origin,
        )

    def _record(self, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Value:
        read: list[Value] = []

        def frozen(value: Value) -> Value:
            read.append(Value(value.name, value.example))
            value.is_shared |= name in _VIEWS
            return read[-1]

        given = _mapped(arguments, frozen), _mapped(keywords, frozen)
        if not read:
            raise UnknownOperationError(f"it gives '{name}' no tensor")
        with np.errstate(all="ignore"):
            example = _limited(_apply(name, given, {value.name: value.example for value in read}))
        result = Value(f"#{len(self._nodes)}", example, is_shared=name in _VIEWS)
        self._nodes.append(Node(name, [value.name for value in read], [result.name]))
        self._arguments.append(given)
        return result

    def _compile(self, names: Sequence[str]) -> Callable[[Arrays], list[Array]]:
        needed, steps = set(names), []
        for node, given in zip(self._nodes[::-1], self._arguments[::-1], strict=True):
            if node.outputs[0] in needed:
                needed.update(node.inputs)
                steps.append((node, given))

        def run(inputs: Arrays) -> list[Array]:
            values = {**self._weights, **inputs}
            for node, given in reversed(steps):
                values[node.outputs[0]] = _apply(node.operation, given, values)
            return [values[name] for name in names]

        return run


def _apply(name: str, given: tuple[Any, Any], values: Arrays) -> Array:
    arguments, keywords = _mapped(given, lambda value: values[value.name])
    return np.asarray(_OPERATIONS[name](*arguments, **keywords))


def _mapped(part: Any, change: Callable[[Value], Any]) -> Any:
    if isinstance(part, list | tuple):
        return [_mapped(one, change) for one in part]
    if isinstance(part, dict):
        return {key: _mapped(one, change) for key, one in part.items()}
    return change(part) if isinstance(part, Value) else part


def _limited(array: Array) -> Array:
    if array.size > _MOST_NUMBERS or array.dtype.kind not in "biuf":
        raise UnknownOperationError("one of its tensors is too large, or is not of numbers")
    return array
