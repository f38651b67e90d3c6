"""Gymnasium spaces made from foreign ones, compared, and put into words."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.episode import Array

Space = spaces.Space[Any]
SpaceReader = Callable[[Any], tuple[str, Mapping[str, Any]]]
"""Gives a foreign space's class name and attributes."""

_MAX_ELEMENTS = 2**26
_COST_OF_A_PART = 2**14


def rebuild_space(foreign: Any, read: SpaceReader) -> Space:
    """The equivalent of a live or pickled space from any version of gym or Gymnasium.

    Raises:
        ValueError: for a kind of space that policies cannot use.
    """
    # A pickled Dict can name one large part any number of times.
    size = 0

    def rebuild(part: Any) -> Space:
        nonlocal size
        kind, fields = read(part)
        size = _bounded(size + _COST_OF_A_PART + np.size(fields.get("low", fields.get("nvec", 0))))
        if kind == "Dict":
            # Pairs keep their order, which is the order in which a network joins its inputs.
            return spaces.Dict([(key, rebuild(inner)) for key, inner in fields["spaces"].items()])
        return (
            spaces.Tuple(map(rebuild, fields["spaces"])) if kind == "Tuple" else _simple_space(kind, fields)
        )

    return rebuild(foreign)


def _simple_space(kind: str, fields: Mapping[str, Any]) -> Space:
    if kind == "Box":
        low, high = fields["low"], fields["high"]
        if not (isinstance(low, np.ndarray) and isinstance(high, np.ndarray) and low.shape == high.shape):
            raise ValueError("a Box has no bounds")
        dtype = fields["dtype"] if isinstance(fields.get("dtype"), np.dtype) else low.dtype
        if dtype.kind not in "biuf":
            raise ValueError("a Box does not hold numbers")
        return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)
    if kind == "Discrete":
        return spaces.Discrete(_bounded(fields["n"]), start=int(fields.get("start", 0)))
    if kind == "MultiDiscrete":
        _bounded(np.sum(fields["nvec"], dtype=float))
        return spaces.MultiDiscrete(fields["nvec"], start=fields.get("start"))
    if kind == "MultiBinary":
        _bounded(np.prod(fields["n"], dtype=float))
        return spaces.MultiBinary(fields["n"])
    raise ValueError(f"{kind} is not a supported kind of space")


def _bounded(count: Any) -> int:
    if not 0 < count <= _MAX_ELEMENTS:
        raise ValueError(f"a space cannot have {count} elements")
    return int(count)


def describe_space(space: Space) -> str:
    """Short enough for a message: `Box(4,)`, `Box(1,) in [-2, 2]`, `Discrete(2)`."""
    if isinstance(space, spaces.Box):
        uniform = len(np.unique(space.low)) == len(np.unique(space.high)) == 1
        bounds = f" in [{space.low.min():g}, {space.high.max():g}]" if uniform and space.is_bounded() else ""
        return f"Box{space.shape}{bounds}"
    if isinstance(space, spaces.Dict):
        return "Dict(" + ", ".join(f"{key}: {describe_space(part)}" for key, part in space.items()) + ")"
    return str(space)[:200]


def is_channels_last_of(given: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether images of shape `given` become `wanted` when their channels move to the front."""
    return len(given) == 3 and given != wanted and (given[2], given[0], given[1]) == wanted


def space_fits(wanted: Space, given: Space) -> bool:
    """Whether a network built for `wanted` can use `given`. Bounds change between env versions, so
    only kinds and sizes count."""
    if isinstance(wanted, spaces.Dict):
        return (
            isinstance(given, spaces.Dict)
            and set(wanted.keys()) == set(given.keys())
            and all(space_fits(part, given[key]) for key, part in wanted.items())
        )
    if isinstance(wanted, spaces.Box):
        return isinstance(given, spaces.Box) and (
            wanted.shape == given.shape or is_channels_last_of(given.shape, wanted.shape)
        )
    if isinstance(wanted, spaces.Discrete):
        return isinstance(given, spaces.Discrete) and bool(wanted.n == given.n)
    if isinstance(wanted, spaces.Text):  # MiniGrid's missions have a space of their own.
        return given.dtype == wanted.dtype
    if isinstance(wanted, spaces.MultiDiscrete):
        return isinstance(given, spaces.MultiDiscrete) and np.array_equal(wanted.nvec, given.nvec)
    return wanted == given


def same_bounds(first: Space, second: Space) -> bool:
    """For spaces that fit. Infinite bounds equal the largest floats that old versions wrote instead."""
    if isinstance(first, spaces.Box) and isinstance(second, spaces.Box) and first.shape == second.shape:
        pairs = ((first.low, second.low), (first.high, second.high))
        return all(np.allclose(_finite(ours), _finite(theirs), rtol=1e-4) for ours, theirs in pairs)
    return True


def _finite(bounds: Array) -> Array:
    return bounds.astype(float).clip(-1e30, 1e30)
