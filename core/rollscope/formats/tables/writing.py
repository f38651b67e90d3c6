"""Writes rows as CSV, Markdown or LaTeX, in which a user's text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral, Real

Rows = Iterable[Sequence[object]]

_LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's closing \\, these two would be read as its argument.
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "ε": r"$\varepsilon$",
}
_MINUS = re.compile(r"(?<![^\s(=])-(?=\.?\d)")


def to_csv(columns: Sequence[str], rows: Rows) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run as a formula gets an apostrophe.

    >>> to_csv(["name", "score"], [["=1+1", -2.5], ["b", None]]).splitlines()
    ['name,score', "'=1+1,-2.5", 'b,']
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    for row in (columns, *rows):
        writer.writerow(_csv_cell(cell) for cell in row)
    return text.getvalue()


def to_markdown(columns: Sequence[str], rows: Rows, *, notes: Sequence[str] = ()) -> str:
    """A pipe table, with the notes as a list beneath it."""
    lines = ["| " + " | ".join(_markdown(_shown(cell)) for cell in row) + " |" for row in (columns, *rows)]
    lines.insert(1, "|" + " --- |" * len(columns))
    if notes:
        lines += ["", *(f"- {_markdown(_shown(note))}" for note in notes)]
    return "\n".join(lines) + "\n"


def to_latex(columns: Sequence[str], rows: Rows, *, notes: Sequence[str] = ()) -> str:
    """A `tabular` that needs no package, with the notes as comments above it.

    >>> print(to_latex(["task", "score"], [["Pendulum-v1", "-5 (-7 to 1e-05)"]]).splitlines()[4][:-3])
    Pendulum-v1 & $-$5 ($-$7 to 1e-05)
    """
    head, *body = (" & ".join(_latex(_shown(cell)) for cell in row) + r" \\" for row in (columns, *rows))
    lines = [
        *(f"% {_latex(_shown(note))}" for note in notes),
        r"\begin{tabular}{l" + "r" * (len(columns) - 1) + "}",
        *(r"\hline", head, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, Real) and math.isnan(cell))


def _csv_cell(cell: object) -> str:
    if _is_missing(cell):
        return ""
    text = str(cell)
    if not isinstance(cell, Real) and (text.lstrip()[:1] in tuple("=+-@") or text[:1] in ("\t", "\r")):
        return "'" + text
    return text


def _shown(cell: object) -> str:
    if _is_missing(cell):
        return ""
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        return f"{float(cell):.6g}"
    return " ".join(str(cell).split())


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$&#]|:(?=//)", lambda mark: "\\" + mark[0], text)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(mark, mark) for mark in _MINUS.sub("−", text))
