"""What the views share: the sentence on top, the two columns, and small tables."""

import html
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.formats.names import printable
from rollscope.ui.text import headline

_top: ContextVar[DeltaGenerator] = ContextVar("top")
_TABLE_STYLE = """<style>
.reward-table { overflow-x: auto; }
.reward-table table { width: 100%; border-collapse: collapse; font-size: clamp(0.85rem, 0.95vw, 1.1rem); }
.reward-table :is(th, td) {
    padding: 0.15rem 0.6rem 0.15rem 0; text-align: left; white-space: nowrap;
    border-bottom: 1px solid rgba(128, 128, 128, 0.25);
}
</style>"""


def reserve_lead() -> None:
    """The answer stands first on the page, but is known last."""
    _top.set(st.empty())


def lead(sentence: str, detail: str = "") -> None:
    with _top.get():
        headline(sentence, detail)


def two_columns() -> Sequence[DeltaGenerator]:
    """For a chart and the player."""
    return st.columns([12, 8], gap="medium")


def show_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """A few rows as text, which reads better on a projector than a grid."""
    head = "".join(f"<th>{html.escape(name)}</th>" for name in rows[0])
    cells = (
        "".join(f"<td>{html.escape(printable(str(cell)))}</td>" for cell in row.values()) for row in rows
    )
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    st.html(f'{_TABLE_STYLE}<div class="reward-table"><table><tr>{head}</tr>{body}</table></div>')
