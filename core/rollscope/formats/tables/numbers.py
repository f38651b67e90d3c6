"""Reads numbers as spreadsheets show them: decimal commas, grouped thousands, typographic signs."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal[".", ","]

MISSING = frozenset(
    {
        "",
        "-",
        "–",
        "—",
        "?",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "none",
        "null",
        "#n/a",
        "#num!",
        "#div/0!",
        "#value!",
    }
)
_GROUPING_SPACE = re.compile(r"(?<=\d)[ '’_](?=\d{3}(?!\d))")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.ASCII)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?", re.ASCII),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?", re.ASCII),
}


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
