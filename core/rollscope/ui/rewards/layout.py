"""What the views share: the sentence on top, and the two columns."""

from collections.abc import Sequence
from contextvars import ContextVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.ui.pins import MakeView, show_verdict

_top: ContextVar[DeltaGenerator] = ContextVar("top")


def reserve_lead() -> None:
    """The answer stands first on the page, but is known last."""
    _top.set(st.empty())


def lead(sentence: str, detail: str = "", view: MakeView | None = None) -> None:
    """A sentence with no view says why there is no answer yet."""
    with _top.get():
        show_verdict(sentence, detail, view)


def two_columns() -> Sequence[DeltaGenerator]:
    """For a chart and the player."""
    return st.columns([12, 8], gap="medium")
