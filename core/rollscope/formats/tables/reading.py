"""Reads a delimited text file into columns of text, and a column into numbers."""

import csv
import io
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_FILE_BYTES, read_limited
from rollscope.formats.tables.layout import (
    DecimalMark,
    Layout,
    column_key,
    decimal_evidence,
    find_layout,
    is_comment,
    is_packed,
    open_text,
    parse_number,
)

# Above this size a regular file is parsed by Arrow, which is about ten times faster than `csv`.
_LARGE_BYTES = 1 << 20
_CHUNK_ROWS = 50_000
_EVIDENCE_ROWS = 2_000
Columns = dict[str, NDArray[np.float64]]


@dataclass(frozen=True, kw_only=True)
class Table:
    """Columns are found by name whatever its letter case or spacing, or by position."""

    source: str
    layout: Layout
    cells: tuple[Any, ...]
    """One Arrow array of text for each column."""
    lines: NDArray[np.int32]
    """The line of the file on which each row stands."""
    short_lines: tuple[int, ...] = ()
    """Rows with fewer cells than the header. They are kept, and padded with empty cells."""
    long_lines: tuple[int, ...] = ()
    """Rows with more cells than the header, which are left out. Only a `tolerant` read has any."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.layout.header

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> str | None:
        """The table's own spelling of the first of these names that it has."""
        spellings = {column_key(column): column for column in reversed(self.columns)}
        return next((spellings[key] for key in map(column_key, names) if key in spellings), None)

    def text(self, column: str | int) -> list[str]:
        return [clean_text(cell) for cell in self.cells[self._position(column)].to_pylist()]

    def labels(self, column: str | int) -> tuple[NDArray[np.int32], list[str]]:
        """The same as `text`, in a form that suits millions of rows: row i says `names[codes[i]]`."""
        encoded = self.cells[self._position(column)].dictionary_encode().combine_chunks()
        names: dict[str, int] = {}
        merged = [names.setdefault(clean_text(cell), len(names)) for cell in encoded.dictionary.to_pylist()]
        return np.array(merged, np.int32)[encoded.indices.to_numpy()], list(names)

    def numbers(self, column: str | int, *, tolerant: bool = False) -> NDArray[np.float64]:
        """The column's values, with NaN for empty cells and for marks such as `N/A`.

        Raises:
            FormatError: for a cell that reads as two different numbers, or as none. With `tolerant`, the
                latter becomes NaN.
        """
        import pyarrow as pa

        position = self._position(column)
        values = np.empty(len(self))
        start = 0
        for chunk in self.cells[position].chunks:
            try:
                if self._decimal == ",":
                    raise pa.ArrowInvalid
                values[start : start + len(chunk)] = _cast(chunk)
            except pa.ArrowInvalid:
                values[start : start + len(chunk)] = self._parse(chunk, position, start, tolerant)
            start += len(chunk)
        return values

    def logged(self, column: str | int, *, tolerant: bool = False) -> NDArray[np.float64]:
        """As `numbers`, but infinite where a cell says `nan`: a diverged value is not a missing one."""
        values = self.numbers(column, tolerant=tolerant)
        if len(missing := np.flatnonzero(np.isnan(values))):
            cells = self.cells[self._position(column)].take(missing).to_pylist()
            values[missing[[cell.strip(" -").lower() == "nan" for cell in cells]]] = np.inf
        return values

    def _parse(self, chunk: Any, position: int, start: int, tolerant: bool) -> NDArray[np.float64]:
        encoded = chunk.dictionary_encode()
        codes, distinct = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        own = decimal_evidence(distinct)
        decimal = next(iter(own)) if len(own) == 1 else None if own else self._decimal
        parsed = np.full(len(distinct), np.nan)
        for code, cell in enumerate(distinct):
            readings = {parse_number(cell, mark) for mark in ((decimal,) if decimal else (".", ","))}
            found = [reading for reading in readings if reading is not None]
            if len(found) == 1:
                parsed[code] = found[0]
            elif found or not tolerant:
                line = self.lines[start + int(np.argmax(codes == code))]
                where = f"{self.source}, line {line}, column {self.columns[position] or position + 1}"
                if found:
                    raise FormatError(
                        f"{where}: '{cell}' could be {min(found):g} or {max(found):g}. "
                        "Save the numbers with a decimal point and no thousands separator."
                    )
                raise FormatError(f"{where}: '{cell[:40]}' is not a number. Correct the cell, or empty it.")
        return np.asarray(parsed[codes])

    @cached_property
    def _decimal(self) -> DecimalMark | None:
        sample = {cell for column in self.cells for cell in column[:_EVIDENCE_ROWS].to_pylist()}
        marks = decimal_evidence(sample)
        return marks.pop() if len(marks) == 1 else None

    def _position(self, column: str | int) -> int:
        if isinstance(column, int):
            return column
        name = column if column in self.columns else self.find(column)
        if name is None:
            raise FormatError(
                f"{self.source} has no column '{column}'. Its columns are: {', '.join(self.columns)}."
            )
        position = self.columns.index(name)
        for other, twin in enumerate(self.columns):
            if twin == name and other != position and not self.cells[other].equals(self.cells[position]):
                raise FormatError(f"{self.source} has two columns named '{name}'. Rename or remove one.")
        return position


def clean_text(cell: str) -> str:
    """Without outer spaces, or the apostrophe that keeps a spreadsheet from running a cell."""
    text = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip("\ufeff\u200b").strip()
    return text[1:] if text[:1] == "'" and text[1:2] in ("=", "+", "-", "@") else text


def read_table(
    path: Path, *, expect: Collection[str] = (), unheaded: Sequence[str] = (), tolerant: bool = False
) -> Table:
    """Read a CSV or TSV file, skipping titles, comments and empty rows.

    Args:
        expect: Names that the header may hold. They tell it from a title of several cells.
        unheaded: The names of the columns, should the file start with numbers.
        tolerant: Leave out rows with too many cells, and list them, in place of raising `FormatError`.
    """
    layout = find_layout(path, expect=expect, unheaded=unheaded)
    large = (
        _read_regular(path, layout) if path.stat().st_size > _LARGE_BYTES and not is_packed(path) else None
    )
    table = large if large is not None else _read_any(path, layout)
    if table.long_lines and not tolerant:
        raise FormatError(
            f"{path}, line {table.long_lines[0]}: the row has more cells than the header's "
            f"{len(layout.header)}. Put quotes round any value that holds '{layout.separator}'."
        )
    return table


def _cast(chunk: Any) -> NDArray[np.float64]:
    import pyarrow as pa
    import pyarrow.compute as pc

    text = chunk.cast(pa.string())
    filled = pc.if_else(pc.equal(text, ""), "nan", text)
    return np.asarray(filled.cast(pa.float64()).to_numpy())


def _is_repetitive(text: Any) -> bool:
    """Names repeat on every row of a long table, and are a fraction of the size as a dictionary."""
    return len(text) > 100 and len(text.unique()) * 20 < len(text)


def _read_regular(path: Path, layout: Layout) -> Table | None:
    """The fast path, for a file with nothing but full rows under its header."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    names = [str(position) for position in range(len(layout.header))]
    chunks: list[list[Any]] = [[] for _ in names]
    repetitive: list[bool] = []
    irregular = pa.array(["", *layout.header])
    try:
        with path.open("rb") as file:
            for batch in arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(column_names=names, skip_rows=layout.first_line, use_threads=False),
                arrow_csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                first = batch.column(0)
                if pc.any(pc.or_(pc.is_in(first, irregular), pc.starts_with(first, "#"))).as_py():
                    return None
                repetitive = repetitive or [_is_repetitive(column) for column in batch.columns]
                for kept, column, compact in zip(chunks, batch.columns, repetitive, strict=True):
                    kept.append(column.dictionary_encode() if compact else column)
    except pa.ArrowInvalid:
        return None
    if not repetitive:
        return None
    cells = tuple(pa.chunked_array(kept) for kept in chunks)
    lines = np.arange(layout.first_line + 1, layout.first_line + 1 + len(cells[0]), dtype=np.int32)
    return Table(source=str(path), layout=layout, cells=cells, lines=lines)


def _read_any(path: Path, layout: Layout) -> Table:
    import pyarrow as pa

    width = len(layout.header)
    chunks: list[list[Any]] = [[] for _ in range(width)]
    lines: list[NDArray[np.int32]] = [np.empty(0, np.int32)]
    repetitive: list[bool] = []
    short: list[int] = []
    long: list[int] = []
    rows = _rows(path, layout, short, long)
    while batch := list(islice(rows, _CHUNK_ROWS)):
        lines.append(np.array([line for line, _ in batch], np.int32))
        columns = [pa.array(cells, pa.string()) for cells in zip(*(row for _, row in batch), strict=True)]
        repetitive = repetitive or [_is_repetitive(column) for column in columns]
        for kept, column, compact in zip(chunks, columns, repetitive, strict=True):
            kept.append(column.dictionary_encode() if compact else column)
    return Table(
        source=str(path),
        layout=layout,
        cells=tuple(pa.chunked_array(kept, None if kept else pa.string()) for kept in chunks),
        lines=np.concatenate(lines),
        short_lines=tuple(short),
        long_lines=tuple(long),
    )


def _rows(path: Path, layout: Layout, short: list[int], long: list[int]) -> Iterator[tuple[int, list[str]]]:
    width, header = len(layout.header), list(layout.header)
    names, order = set(header) - {""}, header
    named = max((position + 1 for position, name in enumerate(header) if name), default=width)
    # Tabs that line columns up for the eye come in runs, whose lengths differ from row to row.
    is_aligned = layout.separator == "\t" and "" in header[1:named] and len(names) + header.count("") == width
    with open_text(path) as file:
        # A crash leaves runs of NUL bytes, and DOS tools end a file with Ctrl-Z.
        text = (line.replace("\0", "").rstrip("\x1a") for line in islice(file, layout.first_line, None))
        reader = csv.reader(text, delimiter=layout.separator, skipinitialspace=True)
        try:
            for cells in reader:
                line = layout.first_line + reader.line_num
                if not "".join(cells).strip() or is_comment(cells):
                    continue
                # Files that were joined end to end repeat their header, not always in the same order.
                may_be_header = cells[0].strip("\ufeff ") in names
                if may_be_header and len(names & {*map(clean_text, cells)}) * 2 > len(names):
                    order = [*map(clean_text, cells)]
                    continue
                if order != header and len(cells) == len(order):
                    by_name = dict(zip(order, cells, strict=True))
                    cells = [by_name.get(name, "") for name in header]
                if is_aligned and len(filled := [cell for cell in cells if cell.strip()]) == len(names):
                    cells = [filled.pop(0) if name else "" for name in header]
                if "".join(cells[width:]).strip():
                    long.append(line)
                    continue
                if len(cells) < named:
                    short.append(line)
                yield line, cells[:width] + [""] * (width - len(cells))
        except csv.Error as error:
            line = layout.first_line + reader.line_num
            raise FormatError(
                f"{path}, line {line}: {error}. Look for a quote that is not closed."
            ) from error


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
