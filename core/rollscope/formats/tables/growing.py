"""Reads a table of numbers that a job may still be writing, or may have died while writing."""

import io
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rollscope.formats.limits import MAX_FILE_BYTES, read_limited
from rollscope.formats.tables.layout import column_key
from rollscope.formats.tables.reading import read_table

Columns = dict[str, NDArray[np.float64]]


def read_numbers(path: Path, expect: Collection[str], unheaded: Sequence[str] = ()) -> tuple[Columns, int]:
    """Each column as `Table.logged` gives it, and how many cut or garbled rows were left out."""
    data = read_limited(path, MAX_FILE_BYTES)
    if intact := _read_intact(data, expect):
        return intact, 0
    table = read_table(path, expect=expect, unheaded=unheaded, tolerant=True)
    keep = ~np.isin(table.lines, table.short_lines)
    # Loggers end every row, so a last row with no line end and a short last cell stops within a number.
    # A monitor's last column is the clock, where lost digits do no harm.
    is_open = not data.rstrip(b"\0").endswith((b"\n", b"\r"))
    if len(table) > 1 and is_open and column_key(table.columns[-1]) != "t":
        before, last = map(len, table.text(len(table.columns) - 1)[-2:])
        keep[-1] &= last >= before
    columns = {}
    for position, name in enumerate(table.columns):
        values = table.logged(position, tolerant=True)
        if np.isnan(values).all():
            flags = {"true": 1.0, "false": 0.0}
            values = np.array([flags.get(cell.lower(), np.nan) for cell in table.text(position)])
        if name:
            columns[name] = values[keep]
    return columns, int((~keep).sum()) + len(table.long_lines)


def _read_intact(data: bytes, expect: Collection[str]) -> Columns | None:
    """The fast path: full rows of plain numbers, as the logger wrote them."""
    text = io.BytesIO(data)
    header = text.readline()
    if header.startswith(b"#"):
        header = text.readline()
    if not data.isascii() or b'"' in header or not data.endswith(b"\n"):
        return None
    separator = "\t" if b"\t" in header else ","
    names = [name.strip() for name in header.decode().split(separator)]
    if not any(column_key(name) in expect for name in names):
        return None
    if not data[text.tell() :].strip():
        return {name: np.empty(0) for name in names}
    try:
        rows = np.loadtxt(text, delimiter=separator, comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None
    rows[np.isnan(rows)] = np.inf
    return dict(zip(names, map(np.copy, rows.T), strict=True)) if rows.shape[1] == len(names) else None
