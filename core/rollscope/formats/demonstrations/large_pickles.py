"""Pickles of many frames: read without loading the frames, and written an entry at a time."""

import math
import pickle
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np

from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import FormatError
from rollscope.formats import pickled_arrays
from rollscope.formats.demonstrations.lazy_arrays import LazyArray
from rollscope.formats.limits import open_limited
from rollscope.formats.restricted_pickle import RestrictedUnpickler, StandIns

ReadBytes = Callable[[int, int], bytes]
"""From an offset within the pickle and a count."""
MAX_STREAMED_BYTES = 2**40
PROTOCOL = 4
_RECENT = 32
_LARGE = 4 * math.prod(FRAME_SHAPE)


@dataclass(frozen=True)
class _Span:
    offset: int
    size: int


def load_large_file(path: Path, extra: StandIns) -> Any:
    with open_limited(path, MAX_STREAMED_BYTES) as file:
        status = path.stat()
        read = partial(_read_file, path, status.st_mtime_ns)
        return SkippingUnpickler(file, status.st_size, read, source=path, extra=extra).load()


def dump_list(entries: Iterable[Any], path: Path) -> None:
    with path.open("wb") as file:
        pickler = pickle.Pickler(file, PROTOCOL)
        # The memo would keep every entry alive, and make the bytes depend on which objects are shared.
        pickler.fast = True
        pickler.dump(StreamedList(entries))


class StreamedList:
    """Unpickles as a plain list."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self._entries = entries

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self._entries)


class SkippingUnpickler(RestrictedUnpickler):
    """Steps over large runs of bytes. Atari frames become `LazyArray`s, which call `read` when indexed."""

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(RestrictedUnpickler.dispatch)
    memo: dict[int, Any]
    _unframer: Any

    def __init__(
        self, stream: BinaryIO, size: int, read: ReadBytes, *, source: str | Path, extra: StandIns
    ) -> None:
        buffers = {(f"numpy.{core}.numeric", "_frombuffer"): self._from_buffer for core in ("core", "_core")}
        super().__init__(stream, size, source=source, extra={**extra, **buffers})
        self._file = stream
        self._size = size
        self._read_at = read

    def build(self, target: Any, state: Any) -> None:
        if not (isinstance(target, np.ndarray) and isinstance(state[-1], _Span)):
            super().build(target, state)
            return
        shape, dtype, fortran, span = state[-4:]
        if fortran is not True and (frames := self._frames(span, dtype, shape)) is not None:
            self.stack[-1] = frames
            # The empty array was remembered a few opcodes ago, and may be referred to again.
            recent = islice(reversed(self.memo.items()), _RECENT)
            self.memo.update({key: frames for key, value in recent if value is target})
        else:
            super().build(target, (shape, dtype, fortran, self._loaded(span)))

    def _loaded(self, data: Any) -> Any:
        if not isinstance(data, _Span):
            return data
        self._spend(data.size)
        here = self._file.tell()
        self._file.seek(data.offset)
        content = self._file.read(data.size)
        self._file.seek(here)
        return content

    def _from_buffer(self, data: Any, dtype: Any, shape: Any, order: Any = "C", axes: Any = None) -> Any:
        plain = isinstance(data, _Span) and order == "C" and axes is None
        if plain and (frames := self._frames(data, dtype, shape)) is not None:
            return frames
        return pickled_arrays.array_from_bytes(self._loaded(data), dtype, shape, order, axes)

    def _frames(self, span: _Span, dtype: Any, shape: Any) -> LazyArray | None:
        sides = pickled_arrays.checked_shape(shape)
        if sides[1:] != FRAME_SHAPE or dtype != np.dtype(np.uint8) or math.prod(sides) != span.size:
            return None
        return LazyArray(partial(_read_frames, self._read_at, span.offset), sides)

    def _load_bytes(self, length_code: str) -> None:
        (size,) = struct.unpack(length_code, self.read(struct.calcsize(length_code)))
        frame = self._unframer.current_frame
        if size < _LARGE or (frame is not None and frame.tell() < len(frame.getbuffer())):
            self.stack.append(self.read(size))
        elif (offset := self._file.tell()) + size > self._size:
            raise EOFError
        else:
            self._file.seek(offset + size)
            self.stack.append(_Span(offset, size))

    dispatch[pickle.BINBYTES[0]] = partial(_load_bytes, length_code="<I")
    dispatch[pickle.BINBYTES8[0]] = dispatch[pickle.BYTEARRAY8[0]] = partial(_load_bytes, length_code="<Q")


def bytes_of(data: Any, path: Path) -> Any:
    """A run of bytes that belongs to no array, which `load_large_file` may have stepped over."""
    is_skipped = isinstance(data, _Span)
    return _read_file(path, path.stat().st_mtime_ns, data.offset, data.size) if is_skipped else data


def _read_frames(read: ReadBytes, offset: int, start: int, stop: int) -> Array:
    size = math.prod(FRAME_SHAPE)
    data = read(offset + start * size, (stop - start) * size)
    return np.frombuffer(data, np.uint8).reshape(stop - start, *FRAME_SHAPE)


def _read_file(path: Path, modified: int, offset: int, count: int) -> bytes:
    with open_limited(path, MAX_STREAMED_BYTES) as file:
        if path.stat().st_mtime_ns != modified:
            raise FormatError(f"{path} has changed since it was opened. Open it again.")
        file.seek(offset)
        return file.read(count)
