"""TensorFlow 1 Saver files, read without TensorFlow.

The `.index` file is a LevelDB table from each variable's name to a protobuf that says where its
bytes lie in the `.data-*` shards.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.pickled_arrays import array_from_bytes
from rollscope.formats.protobuf import ByteReader, Fields, read_fields

_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER_BYTES = 48
_LONGEST_NAME = 1024
_DTYPES = {1: "<f4", 2: "<f8"}


class Variable(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    shard: int
    offset: int
    size: int


class Index(NamedTuple):
    shards: list[Path]
    variables: dict[str, Variable]


def read_index(path: Path) -> Index | None:
    """Its floating-point variables; None for another kind of `.index` file."""
    data = limits.read_limited(path, limits.MAX_METADATA_BYTES)
    if not data.endswith(_MAGIC):
        return None
    try:
        entries = dict(_table_entries(data))
        count = read_fields(entries.pop(b""))[1][0]
        if not 0 < count < 10_000:
            raise ValueError("it declares an impossible number of shards")
        described = {name.decode(): _variable(read_fields(value)) for name, value in entries.items()}
    except (ValueError, IndexError, KeyError, TypeError) as error:
        raise FormatError(f"{path} is a damaged TensorFlow index ({error}). Copy it again.") from error
    shards = [path.with_suffix(f".data-{shard:05d}-of-{count:05d}") for shard in range(count)]
    return Index(shards, {name: variable for name, variable in described.items() if variable})


def read_variables(index: Index, shards: Sequence[Path], names: Sequence[str]) -> dict[str, Array]:
    wanted = {name: index.variables[name] for name in names}
    limits.check_size(sum(v.size for v in wanted.values()), limits.MAX_UNPACKED_BYTES, shards[0])
    data = [limits.read_limited(shard, limits.MAX_FILE_BYTES) for shard in shards]
    try:
        return {
            name: array_from_bytes(data[v.shard][v.offset : v.offset + v.size], np.dtype(v.dtype), v.shape)
            for name, v in wanted.items()
        }
    except (ValueError, IndexError) as error:
        raise FormatError(
            f"{shards[0]} is cut short or does not match its index. Copy both again."
        ) from error


def _table_entries(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    footer = ByteReader(data[-_FOOTER_BYTES:])
    _meta_offset, _meta_size = footer.varint(), footer.varint()
    unread = len(data)
    for _, handle in _block_entries(data, footer):
        for name, value in _block_entries(data, ByteReader(handle)):
            unread -= len(value) + 3
            if unread < 0:
                raise ValueError("its blocks overlap")
            yield name, value


def _block_entries(data: bytes, handle: "ByteReader") -> Iterator[tuple[bytes, bytes]]:
    """Each key shares a prefix with the one before. The block ends with restart offsets and their count."""
    offset, size = handle.varint(), handle.varint()
    if data[offset + size] != 0:
        raise ValueError("it is compressed")
    restarts = int.from_bytes(data[offset + size - 4 : offset + size], "little")
    block, key = ByteReader(memoryview(data)[offset : max(offset, offset + size - 4 * (restarts + 1))]), b""
    while block.more():
        shared, fresh, length = block.varint(), block.varint(), block.varint()
        if shared + fresh > _LONGEST_NAME:
            raise ValueError("a name is too long")
        key = key[:shared] + block.take(fresh)
        yield key, block.take(length)


def _variable(fields: Fields) -> Variable | None:
    dtype, shard, offset, size = (int(fields.get(number, [0])[0]) for number in (1, 3, 4, 5))
    sides = read_fields(fields.get(2, [b""])[0]).get(2, [])
    shape = tuple(int(read_fields(side).get(1, [0])[0]) for side in sides)
    return Variable(_DTYPES[dtype], shape, shard, offset, size) if dtype in _DTYPES else None
