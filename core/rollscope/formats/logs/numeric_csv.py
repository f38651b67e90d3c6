"""Reads a CSV of numbers that a job may still be writing, or may have died while writing."""

import io
from collections.abc import Collection
from pathlib import Path

import numpy as np

from rollscope.formats.limits import MAX_FILE_BYTES, read_limited
from rollscope.formats.logs.series import Floats, Reading
from rollscope.formats.tables import column_key, read_table


def read_numeric_csv(path: Path, expect: Collection[str], reading: Reading) -> dict[str, Floats]:
    """Columns by name, with NaN for cells that hold no number. Damaged rows are counted in `reading`."""
    data = read_limited(path, MAX_FILE_BYTES)
    return _read_intact(data) or _read_damaged(path, expect, reading, ends_in_newline=_ends_a_line(data))


def _ends_a_line(data: bytes) -> bool:
    return data.rstrip(b"\0").endswith((b"\n", b"\r"))


def _read_intact(data: bytes) -> dict[str, Floats] | None:
    """The fast path: full rows of plain numbers, as the logger wrote them."""
    text = io.BytesIO(data)
    header = text.readline()
    if header.startswith(b"#"):
        header = text.readline()
    names = header.strip().split(b",")
    if len(names) < 2 or not header.isascii() or b'"' in header or not data.endswith(b"\n"):
        return None
    if not data[text.tell() :].strip():
        return {name.decode().strip(): np.empty(0) for name in names}
    try:
        rows = np.loadtxt(text, delimiter=",", comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None
    if rows.shape[1] != len(names):
        return None
    return {name.decode().strip(): rows[:, position].copy() for position, name in enumerate(names)}


def _read_damaged(
    path: Path, expect: Collection[str], reading: Reading, *, ends_in_newline: bool
) -> dict[str, Floats]:
    table = read_table(path, expect=expect, tolerant=True)
    keep = ~np.isin(table.lines, table.short_lines)
    # Loggers end every row, so a last row with no line end and a short last cell stops within a number.
    # A monitor's last column is the clock, where lost digits do no harm.
    if len(table) > 1 and not ends_in_newline and column_key(table.columns[-1]) != "t":
        before, last = map(len, table.text(len(table.columns) - 1)[-2:])
        keep[-1] &= last >= before
    reading.skip(int((~keep).sum()) + len(table.long_lines), path.name, "cut or garbled row(s)")
    columns = {}
    for position, name in enumerate(table.columns):
        values = table.numbers(position, tolerant=True)
        if np.isnan(values).all():
            flags = {"true": 1.0, "false": 0.0}
            values = np.array([flags.get(cell.lower(), np.nan) for cell in table.text(position)])
        if name:
            columns[name] = values[keep]
    return columns
