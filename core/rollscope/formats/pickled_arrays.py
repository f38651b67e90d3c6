"""Stand-ins for the NumPy functions that pickles call.

NumPy's own trust their arguments: a crafted dtype state can make it treat bytes as pointers. These
accept plain numbers and text only, and check each size against the bytes that are really there.
"""

import math
import re
from typing import Any

import numpy as np

from rollscope.episode import Array

_PLAIN_DTYPE = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248]|c8|c16|[SU]\d{1,5})")
_MAX_DIMENSIONS = 32


def plain_dtype(code: object, *_flags: object) -> np.dtype[Any]:
    if not isinstance(code, str) or not _PLAIN_DTYPE.fullmatch(code):
        raise ValueError("it holds an array of objects or records, and only numbers and text are read")
    # A copy, because its byte order may be set next.
    return np.dtype(code, copy=True)


def set_byte_order(dtype: np.dtype[Any], state: Any) -> None:
    """Apply the one part of a pickled dtype's state that its code does not already give."""
    if state[1] not in ("<", ">", "|", "=") or any(part is not None for part in state[2:5]):
        raise ValueError("it holds an array whose type is not a plain number")
    if state[1] == ">" and dtype.byteorder != "|":
        dtype.__setstate__(dtype.newbyteorder(">").__reduce__()[2])  # type: ignore[attr-defined]


def checked_shape(shape: object) -> tuple[int, ...]:
    if (
        not isinstance(shape, tuple | list)
        or len(shape) > _MAX_DIMENSIONS
        or not all(isinstance(side, int | np.integer) and 0 <= side < 2**31 for side in shape)
    ):
        raise ValueError("it declares an impossible array shape")
    return tuple(int(side) for side in shape)


def array_from_bytes(
    data: object, dtype: object, shape: object, order: object = "C", axes: Any = None
) -> Array:
    sides = checked_shape(shape)
    if isinstance(data, str):  # Python 2 had no other type for bytes.
        data = data.encode("latin1")
    if not isinstance(data, bytes | bytearray) or not isinstance(dtype, np.dtype) or dtype.hasobject:
        raise ValueError("it holds an array without plain data")
    if math.prod(sides) * dtype.itemsize != len(data) or dtype.itemsize == 0:
        raise ValueError(f"an array of shape {sides} does not fit its {len(data)} bytes")
    flat = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))
    if axes is not None:
        return flat.reshape(sides).transpose(checked_shape(axes))
    return flat.reshape(sides, order="F" if order == "F" else "C")


def scalar_from_bytes(dtype: object, data: object) -> Any:
    return "" if data == b"" else array_from_bytes(data, dtype, ())[()]


def empty_array(*_arguments: object) -> Array:
    """What `_reconstruct` returns. Its shape and data follow in `fill_array`."""
    return np.empty(0)


def fill_array(array: Array, state: Any) -> int:
    """Fill an array from `empty_array` in place, since the pickle may already refer to it.

    Returns:
        The number of bytes filled in.
    """
    shape, dtype, fortran, data = state[-4:]
    if array.size or not array.flags.owndata:
        raise ValueError("it fills one array twice")
    checked = array_from_bytes(data, dtype, shape, "F" if fortran is True else "C")
    array.__setstate__((1, checked.shape, checked.dtype, False, checked.tobytes()))  # type: ignore[arg-type]
    return checked.nbytes


def _array_class(*_arguments: object) -> None:
    raise ValueError("it asks for an array without giving its data")


NUMPY_GLOBALS: dict[tuple[str, str], object] = {
    ("numpy", "dtype"): plain_dtype,
    ("numpy", "ndarray"): _array_class,
    **{
        (f"numpy.{core}.{module}", name): stand_in
        for core in ("core", "_core")  # NumPy 1 and NumPy 2
        for module, name, stand_in in (
            ("multiarray", "_reconstruct", empty_array),
            ("multiarray", "scalar", scalar_from_bytes),
            ("numeric", "_frombuffer", array_from_bytes),
        )
    },
}
