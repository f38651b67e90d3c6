"""Excel workbooks. Each sheet is read as the text table that it would be saved as."""

import csv
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_METADATA_BYTES, check_size, open_zip
from rollscope.formats.logs.frames.roles import find_roles, holds_scores
from rollscope.formats.logs.readers.table_files import load_text, text_columns
from rollscope.formats.logs.series import ParsedLog

if TYPE_CHECKING:
    import pandas as pd

_HEAD_ROWS, _MOST_COLUMNS = 60, 1000


def workbook_columns(path: Path) -> Sequence[str]:
    from rollscope.formats.logs.frames.keys import key_role

    with _sheets(path, _HEAD_ROWS) as sheets:
        header, chosen = _chosen(sheets)
    role = key_role(chosen)
    return [*header, role] if role and not getattr(find_roles(header), role) else header


def load_workbook(path: Path, parsed: ParsedLog) -> "pd.DataFrame":
    from rollscope.formats.logs.frames.keys import join_keyed
    from rollscope.formats.logs.frames.runs import without_totals

    parts = []
    with _sheets(path, None) as sheets:
        for title in (chosen := _chosen(sheets)[1]):
            own, name = ParsedLog(), f"{path}, sheet {title}"
            try:
                parts.append(((title,), without_totals(load_text(sheets[title], own), name, own)))
            except FormatError as error:
                raise FormatError(str(error).replace(str(sheets[title]), name)) from error
            parsed.notes += [note.replace(str(sheets[title]), name) for note in own.notes]
    if others := [title for title in sheets if title not in chosen]:
        parsed.notes.append(
            f"{path}: sheets with other columns than {chosen[0]} were left out: {', '.join(others)}."
        )
    return join_keyed(parts)


def _chosen(sheets: dict[str, Path]) -> tuple[Sequence[str], list[str]]:
    """The header that says the most about runs, and the sheets that have it. A summary says less."""
    headers = {title: text_columns(file) for title, file in sheets.items()}
    if not headers:
        raise ValueError("all its sheets are empty")
    best = max(
        headers.values(),
        key=lambda own: (
            holds_scores(own, is_named=True),
            bool((it := find_roles(own)).seed),
            len(it.labels),
        ),
    )
    return best, [title for title, own in headers.items() if {*own, ""} == {*best, ""}]


@contextmanager
def _sheets(path: Path, rows: int | None) -> Iterator[dict[str, Path]]:
    """Each visible sheet as a temporary CSV file. A formula gives the value that was saved with it."""
    import openpyxl

    with open_zip(path) as archive:
        check_size(sum(entry.file_size for entry in archive.infolist()), MAX_METADATA_BYTES, path)
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        try:
            with closing(openpyxl.load_workbook(path, read_only=bool(rows), data_only=True)) as book:
                tables = {
                    one.title: _cells(one, rows) for one in book.worksheets if one.sheet_state == "visible"
                }
        except Exception as error:  # openpyxl passes on whatever its parsers raise.
            raise ValueError(f"it is not a whole workbook: {error}") from error
        files = {title: Path(folder, f"{at}.csv") for at, title in enumerate(tables) if any(tables[title])}
        for title, file in files.items():
            with file.open("w", encoding="utf-8", newline="") as text:
                csv.writer(text).writerows(tables[title])
        yield files


def _cells(sheet: Any, most: int | None) -> list[list[Any]]:
    width = min(sheet.max_column or _MOST_COLUMNS, _MOST_COLUMNS)
    rows = [list(row) for row in sheet.iter_rows(max_row=most, max_col=width, values_only=True)]
    # A name that is merged down over several rows belongs to each.
    for merged in () if most else sheet.merged_cells.ranges:
        column = merged.min_col - 1
        if column < width and isinstance(name := sheet.cell(merged.min_row, merged.min_col).value, str):
            for row in rows[merged.min_row : merged.max_row]:
                row[column] = name
    return [row if any(cell is not None for cell in row) else [] for row in rows]
