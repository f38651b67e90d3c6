"""`run-ID.wandb`, the record that Weights & Biases keeps of a run, online or offline."""

import json
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_FILE_BYTES, read_limited
from rollscope.formats.logs.names import find_axis
from rollscope.formats.logs.readers.messages import message_class
from rollscope.formats.logs.series import ParsedLog, counts_per_row, step_unit
from rollscope.formats.logs.settings import flatten

_BLOCK, _HEADER = 32_768, struct.Struct("<IHB")
_WHOLE, _FIRST, _LAST = 1, 2, 4
_STEP = "_step"
_SCHEMA = {
    "Item": [("key", 1, "BYTES", False), ("path", 2, "BYTES", True), ("json", 16, "BYTES", False)],
    "Items": [("items", 1, "Item", True)],
    "Run": [("config", 4, "Items", False), ("name", 8, "BYTES", False)],
    "Exit": [("code", 1, "INT32", False)],
    "Record": [
        ("history", 2, "Items", False),
        ("config", 5, "Items", False),
        ("run", 17, "Run", False),
        ("exit", 18, "Exit", False),
    ],
}


def read_wandb(paths: Sequence[Path]) -> ParsedLog:
    from google.protobuf.message import DecodeError

    parsed, path = ParsedLog(state="unfinished"), paths[-1]
    columns: dict[str, dict[int, float]] = defaultdict(dict)
    damaged = 0
    for row, data in enumerate(_records(path)):
        if data is None:
            damaged += 1
            continue
        try:
            record = _record_class().FromString(data)
            for name, value in _values(record.history.items, "/").items():
                if isinstance(value, int | float):
                    columns[name][row] = float(value)
            parsed.config |= _values([*record.run.config.items, *record.config.items], ".")
            if record.run.name:
                parsed.titles = (record.run.name.decode(),)
            if record.HasField("exit"):
                parsed.state = "failed" if record.exit.code else "finished"
        except (DecodeError, ValueError, OverflowError, RecursionError):
            damaged += 1
    parsed.skip(damaged, path.name, "cut or damaged record(s)")
    _add_history(parsed, columns, path.name)
    return parsed


def _add_history(parsed: ParsedLog, columns: Mapping[str, Mapping[int, float]], source: str) -> None:
    """Each metric goes against the count of progress that was logged with it, or else W&B's own step."""
    counts = [name for name in columns if not name.startswith("_") and find_axis([name])[0]]
    own_steps = columns.get(_STEP, {})
    own_unit = step_unit(np.array([*own_steps.values()])) if own_steps else "entries"
    for name, points in columns.items():
        if name.startswith("_"):
            continue
        rows = np.array([*points], dtype=float)
        whole = (count for count in counts if points.keys() <= columns[count].keys())
        axes = {count: np.array([columns[count][row] for row in points]) for count in whole}
        axis, unit = find_axis(count for count in axes if not counts_per_row(axes[count], rows, ""))
        steps = axes[axis] if axis else [own_steps.get(row, row) for row in points]
        if name != axis:
            parsed.add(name, steps, [*points.values()], source, unit or own_unit)


def _values(items: Iterable[Any], joint: str) -> dict[str, Any]:
    named = {item.key or joint.encode().join(item.path): item.json for item in items}
    return flatten({key.decode(): json.loads(text) for key, text in named.items()}, joint=joint)


def _records(path: Path) -> Iterator[bytes | None]:
    """LevelDB's log format, in which a record is split where a block ends. None for a damaged one."""
    data = read_limited(path, MAX_FILE_BYTES)
    if not data.startswith(b":W&B"):
        raise FormatError(f"{path} is not a record of Weights & Biases. Copy it again.")
    position = _HEADER.size
    parts: list[bytes] = []
    while position + _HEADER.size <= len(data):
        block_end = (position // _BLOCK + 1) * _BLOCK
        checksum, length, kind = _HEADER.unpack_from(data, position)
        start = position + _HEADER.size
        if start > block_end or not (checksum or length or kind):  # Padding.
            position = block_end
        elif zlib.crc32(part := data[start : start + length], zlib.crc32(bytes([kind]))) != checksum:
            position, parts = block_end, []
            yield None
        else:
            position = start + length
            if kind in (_WHOLE, _FIRST):
                parts = [part]
            elif parts:
                parts.append(part)
            if parts and kind in (_WHOLE, _LAST):
                yield b"".join(parts)


@cache
def _record_class() -> Any:
    return message_class(_SCHEMA, "Record")
