"""Uncompressed joblib files: a pickle in which each array's bytes follow its description."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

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


def read_joblib(path: Path) -> Any:
    stand_ins = {("joblib.numpy_pickle", "NumpyArrayWrapper"): _ArrayDescription}
    with limits.open_limited(path, limits.MAX_FILE_BYTES) as file:
        return _JoblibUnpickler(file, os.fstat(file.fileno()).st_size, source=path, extra=stand_ins).load()
