"""Observations that stay on disk until some rows are asked for. They can be sent to a worker."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from rollscope.episode import Array

ReadRows = Callable[[int, int], Array]


class LazyArray:
    """Indexed on its first axis only. `read(start, stop)` gives those rows, and nothing is kept."""

    def __init__(self, read: ReadRows, shape: tuple[int, ...], dtype: Any = np.uint8) -> None:
        self._read = read
        self.shape = shape
        self.ndim = len(shape)
        self.dtype = np.dtype(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice | Array) -> Array:
        wanted = np.arange(len(self))[rows]
        if not wanted.ndim:
            return cast(Array, self._read(int(wanted), int(wanted) + 1)[0])
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
        blocks = [self._read(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
        if len(blocks) == 1:
            return blocks[0]
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *blocks])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype=dtype)


def lazy_array(read: ReadRows, shape: tuple[int, ...], dtype: Any = np.uint8) -> Array:
    return cast(Array, LazyArray(read, shape, dtype))


def with_first_repeated(after: Array) -> Array:
    """T + 1 observations from the T that follow the actions. The first stands in for the missing one."""
    return lazy_array(partial(_shifted, after), (len(after) + 1, *after.shape[1:]), after.dtype)


def _shifted(after: Array, start: int, stop: int) -> Array:
    if start:
        return after[start - 1 : stop - 1]
    return np.concatenate([after[:1], after[: stop - 1]])
