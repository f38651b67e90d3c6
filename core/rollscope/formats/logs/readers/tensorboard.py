"""Every scalar in TensorBoard event files, read without TensorFlow or TensorBoard."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.formats.limits import MAX_FILE_BYTES, read_limited
from rollscope.formats.logs.readers.event_records import find_records, intact
from rollscope.formats.logs.readers.messages import message_class
from rollscope.formats.logs.series import ParsedLog

_CLEANRL_CONFIG = b"hyperparameters/text_summary"
_CLEANRL_EVALUATION = "eval/episodic_return"
_PACKED = {(1, 4): "<f", (2, 8): "<d", (3, 4): "<i", (9, 8): "<q"}  # By TensorFlow's dtype and byte count.
_SCHEMA = {
    "Dimension": [("size", 1, "INT64", False)],
    "Shape": [("dimensions", 2, "Dimension", True)],
    "Tensor": [
        ("dtype", 1, "INT32", False),
        ("shape", 2, "Shape", False),
        ("packed", 4, "BYTES", False),
        ("floats", 5, "FLOAT", True),
        ("doubles", 6, "DOUBLE", True),
        ("ints", 7, "INT32", True),
        ("strings", 8, "BYTES", True),
        ("longs", 10, "INT64", True),
    ],
    "Value": [("tag", 1, "BYTES", False), ("simple", 2, "FLOAT", False), ("tensor", 8, "Tensor", False)],
    "Summary": [("values", 1, "Value", True)],
    "Event": [("step", 2, "INT64", False), ("summary", 5, "Summary", False)],
}


def read_events(paths: Sequence[Path]) -> ParsedLog:
    """`paths` are one run's files. A resumed job starts a new one, whose name holds the time."""
    parsed = ParsedLog()
    parts = defaultdict(list)
    for path in sorted(paths, key=lambda path: path.name):
        for tag, points in _read_file(path, parsed).items():
            parts[tag].append(points)
    tables = {tag: np.concatenate(pieces).T.copy() for tag, pieces in parts.items()}
    for tag, (steps, values) in tables.items():
        # CleanRL evaluates once, after training, and logs each episode against its index.
        if tag == _CLEANRL_EVALUATION and np.array_equal(steps, np.arange(len(steps))):
            steps, values = max(table[0].max() for table in tables.values())[None], values.mean()[None]
        parsed.add(tag, steps, values, "TensorBoard events")
    return parsed


def _read_file(path: Path, parsed: ParsedLog) -> dict[str, Any]:
    from google.protobuf.message import DecodeError

    data = read_limited(path, MAX_FILE_BYTES)
    spans, damaged = find_records(data)
    parse = _event_class().FromString
    used: list[tuple[int, int]] = []
    points: dict[str, list[tuple[int, int, float]]] = defaultdict(list)
    for start, end in spans:
        has_scalars = False
        try:
            event = parse(data[start:end])
            for value in event.summary.values:
                number = value.simple if value.HasField("simple") else _tensor_scalar(value, parsed)
                if number is not None:
                    points[value.tag.decode()].append((len(used), event.step, number))
                    has_scalars = True
        except (DecodeError, UnicodeDecodeError):
            damaged += 1
        if has_scalars:  # Pictures and graphs are large and unused, so their checksums are not checked.
            used.append((start, end))
    good = intact(data, used)
    parsed.skip(damaged + int((~good).sum()), path.name, "cut or damaged record(s)")
    tables = {tag: np.array(rows, dtype=float) for tag, rows in points.items()}
    kept = {tag: table[good[table[:, 0].astype(int)], 1:] for tag, table in tables.items()}
    return {tag: table for tag, table in kept.items() if len(table)}


def _tensor_scalar(value: Any, parsed: ParsedLog) -> float | None:
    tensor = value.tensor
    if tensor.strings and value.tag == _CLEANRL_CONFIG:
        rows = [line.strip("|").split("|", 1) for line in tensor.strings[0].decode().split("\n")]
        parsed.config |= {row[0]: row[1] for row in rows[2:] if len(row) == 2}
    if any(dimension.size != 1 for dimension in tensor.shape.dimensions):
        return None
    if layout := _PACKED.get((tensor.dtype, len(tensor.packed))):
        return float(struct.unpack(layout, tensor.packed)[0])
    return next(map(float, (*tensor.floats, *tensor.doubles, *tensor.ints, *tensor.longs)), None)


@cache
def _event_class() -> Any:
    return message_class(_SCHEMA, "Event")
