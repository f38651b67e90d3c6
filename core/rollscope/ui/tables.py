"""A result's tables. Both kinds take what `to_frame` gives, and head its columns in words."""

import html
from collections.abc import Iterable
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import streamlit as st

from rollscope.formats.names import printable
from rollscope.ui.pins import MakeView, content_and_view, pinnable
from rollscope.views.tables import csv_text, heading, readable
from rollscope.views.view import View
from rollscope.wording import number_text

if TYPE_CHECKING:
    import pandas as pd

_HEADER_HEIGHT, _ROW_HEIGHT = 38, 35
_MOST_DECIMALS = 5


def show_table(shown: "View | pd.DataFrame", key: str, view: MakeView | None = None) -> None:
    """A few rows as text, which reads better on a projector than a grid."""
    frame, view = content_and_view(shown, view, lambda one: one.frame)
    table = readable(frame)
    kinds = [
        ' class="number"' if any(_is_number(row[place]) for row in table.rows) else ""
        for place in range(len(table.columns))
    ]

    def line(tag: str, cells: Any) -> str:
        texts = (html.escape(printable(_cell_text(cell))) for cell in cells)
        return "".join(f"<{tag}{kind}>{text}</{tag}>" for kind, text in zip(kinds, texts, strict=True))

    lines = [line("th", table.columns), *(line("td", row) for row in table.rows)]
    with pinnable(key, view):
        st.html(f'<div class="rollscope-table"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>')


def show_grid(
    shown: "View | pd.DataFrame",
    key: str,
    view: MakeView | None = None,
    *,
    tallest: int = 420,
    **options: Any,
) -> None:
    """Any number of rows, to sort and scroll. The options are those of `st.dataframe`."""
    frame, view = content_and_view(shown, view, lambda one: one.frame)
    columns = {name: _column(name, frame[name]) for name in frame} | options.pop("column_config", {})
    with pinnable(key, view):
        st.dataframe(
            frame,
            key=key,
            column_config=columns,
            hide_index=True,
            placeholder="–",
            height=grid_height(len(frame), tallest),
            **options,
        )


def csv_button(frame: "pd.DataFrame", name: str) -> None:
    content = partial(csv_text, frame)
    st.download_button("CSV", content, name, "text/csv", icon=":material/download:", on_click="ignore")


def grid_height(rows: int, tallest: int) -> int:
    return min(tallest, _HEADER_HEIGHT + _ROW_HEIGHT * rows)


def number_format(values: Iterable[float | None]) -> str:
    """A grid column's format. It keeps every whole digit, two of the smallest number, and a setting exact.

    >>> columns = ([12345.6, 99.1], [0.51234, -0.071234], [0.99, 0.9999], [12345.6, 1e-7])
    >>> [number_format(column) for column in columns]
    ['%,.0f', '%,.3f', '%,.4f', '%.5g']
    """
    sizes = np.abs(np.array(list(values), dtype=float))
    if not len(sizes := sizes[np.isfinite(sizes) & (sizes > 0)]):
        return "%,.0f"
    least, typical, most = np.floor(np.log10([sizes.min(), np.median(sizes), sizes.max()])).astype(int)
    decimals = max(0, 2 - typical, 1 - least)
    if most < 1:
        exact = (places for places in range(_MOST_DECIMALS + 1) if (sizes.round(places) == sizes).all())
        decimals = max(decimals, next(exact, 0))
    return f"%,.{decimals}f" if decimals <= _MOST_DECIMALS else f"%.{max(3, most + 1)}g"


def _column(name: Any, values: "pd.Series[Any]") -> Any:
    if values.dtype.kind != "f":
        return st.column_config.Column(heading(name))
    return st.column_config.NumberColumn(heading(name), format=number_format(values))


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real) and not isinstance(cell, bool)


def _cell_text(cell: Any) -> str:
    if not _is_number(cell):
        return "–" if cell is None else str(cell)
    return f"{int(cell):,}" if isinstance(cell, Integral) else number_text(cell)
