"""A table's cells as text, the same in every format."""

import re

from rollscope.views.view import Table
from rollscope.wording import number_text


def cell_text(cell: object) -> str:
    if cell is None:
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return f"{cell:,}" if abs(cell) >= 10_000 else str(cell)
    return number_text(cell) if isinstance(cell, float) else str(cell)


def numeric_columns(table: Table) -> list[bool]:
    def is_number(cell: object) -> bool:
        return not isinstance(cell, bool) and bool(re.fullmatch(r"[-−–\d][-−+\d,.e%]*", cell_text(cell)))

    return [all(is_number(row[place]) for row in table.rows) for place in range(len(table.columns))]
