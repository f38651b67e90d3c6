"""Works out how a text table is written: its separator, its header row, and the form of its numbers."""

import csv
import gzip
import io
import math
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from typing import Literal, TextIO

from rollscope.errors import FormatError, not_utf8
from rollscope.formats.limits import MAX_PACKED_TEXT_BYTES

_HEAD_CHARACTERS = 256 * 1024
_HEAD_ROWS = 60
_SEPARATORS = ("\t", ";", ",", "|")
DecimalMark = Literal[".", ","]
_SHEET_ERRORS = ("#n/a", "#num!", "#div/0!", "#value!")
MISSING = frozenset({"", "-", "–", "—", "?", "na", "n/a", "n.a.", "nan", "none", "null", *_SHEET_ERRORS})
_GROUPING_SPACE = re.compile(r"(?<=\d)[ '’_](?=\d{3}(?!\d))")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.ASCII)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?", re.ASCII),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?", re.ASCII),
}


@dataclass(frozen=True, kw_only=True)
class Layout:
    separator: str
    header: tuple[str, ...]
    first_line: int
    """How many lines come before the first row of data."""


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spacing and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def read_header(path: Path, expect: Collection[str] = ()) -> tuple[str, ...]:
    """The column names alone. Only the start of the file is read."""
    return find_layout(path, expect=expect).header


def is_packed(path: PurePath) -> bool:
    return path.suffix.lower() == ".gz"


def table_stem(path: PurePath | str) -> str:
    """`scores` for `scores.csv` and for `scores.csv.gz`."""
    name = PurePath(path)
    return PurePath(name.stem).stem if is_packed(name) else name.stem


class _LimitedGzip(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(MAX_PACKED_TEXT_BYTES + 1 if size is None or size < 0 else size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, data: bytes) -> bytes:
        if self.tell() > MAX_PACKED_TEXT_BYTES:
            raise FormatError(
                f"{self.name} unpacks to over {MAX_PACKED_TEXT_BYTES >> 20} MB. Unpack it first."
            )
        return data


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A table or log as UTF-8 text. A failure to read or decode it is a `FormatError`."""
    try:
        raw = _LimitedGzip(path) if is_packed(path) else path.open("rb")
        with io.TextIOWrapper(raw, encoding="utf-8-sig", newline="") as file:
            if raw.peek(4).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                raise FormatError(f"{path} is a workbook or an archive, not text. Save the sheet as CSV.")
            yield file
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise FormatError(f"{path} cannot be read ({cause}). Check the file.") from error


def find_layout(path: Path, *, expect: Collection[str] = (), unheaded: Sequence[str] = ()) -> Layout:
    with open_text(path) as file:
        text = file.read(_HEAD_CHARACTERS)
    if "\0" in text.partition("\n")[0].rstrip("\0"):
        raise not_utf8(path)
    lines = io.StringIO(text.replace("\0", ""), newline="").readlines()
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE) if lines else None
    wanted = {column_key(name) for name in expect}
    best: tuple[tuple[int, ...], str, list[str], int] | None = None
    for separator in (declared[1],) if declared else _SEPARATORS:
        rows = _leading_rows(lines, separator, skip=1 if declared else 0)
        if not rows:
            continue
        width, agreeing = _usual_width([cells for _, cells in rows])
        known = [len(wanted & set(map(column_key, cells))) for _, cells in rows]
        chosen = _header_row([cells for _, cells in rows], known, width)
        # Among equals the earlier separator wins, so "1,5;2,5" is two numbers with decimal commas.
        merit = (known[chosen], agreeing if width > 1 else 0, separator == "," and width == 1)
        if best is None or merit > best[0]:
            end, cells = rows[chosen]
            best = (merit, separator, cells, end)
    if best is None:
        raise FormatError(f"{path} is empty. Give a table with a header row and at least one row of values.")
    _, separator, names, first_line = best
    if unheaded and parse_number(names[0], ".") is not None and names[0].strip():
        names, first_line = [*unheaded, *[""] * len(names)][: len(names)], first_line - 1
    header = tuple(unicodedata.normalize("NFC", name).strip("\ufeff").strip() for name in names)
    return Layout(separator=separator, header=header, first_line=first_line)


def _leading_rows(lines: list[str], separator: str, skip: int) -> list[tuple[int, list[str]]]:
    """The first rows that are neither empty nor comments, each with the line on which it ends."""
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for cells in islice(reader, 20 * _HEAD_ROWS):
            if any(cell.strip() for cell in cells) and not is_comment(cells):
                rows.append((skip + reader.line_num, cells))
            if len(rows) == _HEAD_ROWS:
                break
    except csv.Error:
        pass  # The rows so far are enough to judge this separator by.
    return rows


def is_comment(cells: list[str]) -> bool:
    """A lone `#` names a column of row numbers, and `#N/A` is a spreadsheet's missing value."""
    first = cells[0].strip()
    if not first.startswith("#") or first == "#" or first.upper().startswith("#N/A"):
        return False
    return first[1] in " {#" or not any(cell.strip() for cell in cells[1:])


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda size: (size > 1 and counts[size] * 3 >= len(rows), counts[size], size))
    return width, counts[width]


def _header_row(rows: list[list[str]], known: list[int], width: int) -> int:
    """The row with the most expected names; else the first that fills most of the table's width."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    if max(known) > 1:
        return known.index(max(known))
    usual = sorted(filled)[len(filled) // 2]
    needed = min(width, max(2, usual - 1), max(filled))
    return next(index for index, count in enumerate(filled) if count >= needed)


def parse_number(cell: str, decimal: DecimalMark) -> float | None:
    """The cell's value, NaN for a missing one, and None if it is not a number.

    >>> parse_number("−1.234,5", ","), parse_number("12%", "."), parse_number("1,5", ".")
    (-1234.5, 0.12, None)
    """
    text = unicodedata.normalize("NFKC", cell).strip().lower()
    if text in MISSING:
        return math.nan
    text = _GROUPING_SPACE.sub("", text.removeprefix("'").replace("−", "-").replace("–", "-"))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    grouping = "," if decimal == "." else "."
    if _GROUPED[decimal].fullmatch(text):
        text = text.replace(grouping, "")
    if grouping in text:
        return None
    text = text.replace(",", ".")
    return float(text) / divisor if _PLAIN.fullmatch(text) else None


def decimal_evidence(cells: Iterable[str]) -> set[DecimalMark]:
    """The marks that some cell cannot do without. `1,234` fits both, and so shows neither."""
    marks: set[DecimalMark] = set()
    for cell in cells:
        if "," in cell or "." in cell:
            point, comma = parse_number(cell, "."), parse_number(cell, ",")
            if (point is None) != (comma is None):
                marks.add("," if point is None else ".")
    return marks
