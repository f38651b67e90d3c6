"""The container of a TensorBoard event file: records with a length and two CRC-32C checksums."""

import re
import struct
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

_HEADER = 12
_FOOTER = 4
# No record is 4 GB long, so a header's length ends in four zero bytes.
_POSSIBLE_HEADER = re.compile(rb"(?=(?!\0{4}).{4}\0{4})", re.DOTALL)


def find_records(data: bytes) -> tuple[list[tuple[int, int]], int]:
    """The start and end of each record's payload, and how many damaged stretches were passed over."""
    spans: list[tuple[int, int]] = []
    damaged = position = 0
    while position < len(data):
        length = _declared_length(data[position : position + _HEADER])
        end = position + _HEADER + length
        if length >= 0 and end + _FOOTER <= len(data):
            spans.append((position + _HEADER, end))
            position = end + _FOOTER
            continue
        damaged += 1
        candidates = (found.start() for found in _POSSIBLE_HEADER.finditer(data, position + 1))
        position = next(
            (at for at in candidates if _declared_length(data[at : at + _HEADER]) >= 0), len(data)
        )
    return spans, damaged


def intact(data: bytes, spans: Sequence[tuple[int, int]]) -> NDArray[np.bool_]:
    """Whether each payload matches its checksum. All records advance together, one byte at a time."""
    starts, ends = np.array(spans, dtype=np.int64).reshape(-1, 2).T
    content, table = np.frombuffer(data, np.uint8), _crc_table()
    order = np.argsort(starts - ends, kind="stable")
    positions, lengths = starts[order], (ends - starts)[order]
    crc = np.full(len(order), 0xFFFFFFFF, np.uint32)
    for offset, active in enumerate(np.searchsorted(-lengths, -np.arange(lengths.max(initial=0)))):
        running = crc[:active]
        crc[:active] = table[(running ^ content[positions[:active] + offset]) & 0xFF] ^ (running >> 8)
    crc = ~crc
    stored = content[ends[order, None] + np.arange(_FOOTER)].view("<u4").ravel()
    matches = np.empty(len(order), dtype=bool)
    matches[order] = ((crc >> 15) | (crc << 17)) + np.uint32(0xA282EAD8) == stored
    return matches


@lru_cache(maxsize=4096)
def _declared_length(header: bytes) -> int:
    """-1 for bytes that are not a header. A file has only a few different headers, hence the cache."""
    if len(header) < _HEADER or not intact(header, [(0, 8)])[0]:
        return -1
    return int(struct.unpack_from("<Q", header)[0])


@cache
def _crc_table() -> NDArray[np.uint32]:
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ ((table & 1) * np.uint32(0x82F63B78))
    return table
