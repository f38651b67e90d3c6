"""What the views share: the sentence on top, the two columns, and small tables."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.ui.text import headline, plain

_top: ContextVar[DeltaGenerator] = ContextVar("top")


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
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([plain(cell) for cell in row.values()] for row in rows)]
    st.markdown("\n".join(f"| {' | '.join(line)} |" for line in lines))
