"""joblib files, plain or zlib-compressed: a pickle in which each array's bytes follow its description."""

import io
import math
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.pickled_arrays import array_from_bytes, checked_shape
from rollscope.formats.restricted_pickle import RestrictedUnpickler


class _ArrayDescription:
    """Stands in for `NumpyArrayWrapper`."""


class _JoblibUnpickler(RestrictedUnpickler):
    def build(self, target: Any, state: Any) -> None:
        if not isinstance(target, _ArrayDescription):
            super().build(target, state)
            return
        shape, dtype = checked_shape(state["shape"]), state["dtype"]
        if not isinstance(dtype, np.dtype):
            raise ValueError("it holds an array without a type")
        if state.get("numpy_array_alignment_bytes") is not None:
            self.stream.read(self.stream.read(1)[0])
        data = self.stream.read(math.prod(shape) * dtype.itemsize)
        self.stack[-1] = array_from_bytes(data, dtype, shape, state["order"])


def read_joblib(path: Path, *, keep_unknown: bool = False) -> Any:
    stand_ins = {("joblib.numpy_pickle", "NumpyArrayWrapper"): _ArrayDescription}
    with limits.open_limited(path, limits.MAX_FILE_BYTES) as file:
        stream, size, is_packed = file, os.fstat(file.fileno()).st_size, file.read(1) == b"x"
        file.seek(0)
        if is_packed:
            data = _inflated(file.read(), path)
            stream, size = io.BytesIO(data), len(data)
        return _JoblibUnpickler(stream, size, source=path, extra=stand_ins, keep_unknown=keep_unknown).load()


def _inflated(packed: bytes, path: Path) -> bytes:
    limit = min(
        max(limits.MAX_PACKING_RATIO * len(packed), limits.SMALL_ENTRY_BYTES), limits.MAX_UNPACKED_BYTES
    )
    try:
        data = zlib.decompressobj().decompress(packed, limit + 1)
    except zlib.error as error:
        raise FormatError(f"{path} is damaged ({error}). Copy it again.") from error
    limits.check_size(len(data), limit, path)
    return data
