"""The two small buttons beside every chart, table, film and verdict: pin it, and show its Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import streamlit as st

from rollscope.report.api import pin
from rollscope.ui.access import can_launch
from rollscope.ui.text import errors_shown, errors_toasted, headline, plain
from rollscope.views.view import View

MakeView = Callable[[], View]
"""Called only on a click. It goes with something that a page draws otherwise than its view would."""
T = TypeVar("T")


def content_and_view(
    shown: T | View, view: MakeView | None, content: Callable[[View], T | None]
) -> tuple[T, MakeView | None]:
    """For the `show_` functions, which take either a view, or what to draw and the view to pin."""
    if not isinstance(shown, View):
        return shown, view
    drawn = content(shown)
    assert drawn is not None, f"{shown.title} is another kind of view."
    return drawn, lambda: shown


@contextmanager
def pinnable(key: str, view: MakeView | None) -> Iterator[None]:
    """Put the buttons in the margin beside what the block draws. None is for work in progress."""
    if view is None:
        yield
        return
    with st.container(key=f"pinnable-{key}"):
        yield
        with st.container(key=f"tools-{key}"):
            _buttons(key, view)


def show_verdict(shown: View | str, detail: str, view: MakeView | None = None) -> None:
    """The answer that a page leads with."""
    sentence, view = content_and_view(shown, view, lambda one: one.headline)
    with pinnable("verdict", view):
        headline(sentence, detail)


@st.fragment
def _buttons(key: str, view: MakeView) -> None:
    if can_launch() and st.button(
        "Pin", key=f"pin.{key}", icon=":material/push_pin:", type="tertiary", help="Pin to the report"
    ):
        _pin(view)
    python = st.popover(
        "Show the Python",
        key=f"python.{key}",
        icon=":material/code:",
        type="tertiary",
        help="Show the Python",
        on_change="rerun",
    )
    if python.open:
        with python, st.container(key=f"snippet-{key}"), errors_shown():
            st.code(view().provenance.python, "python", wrap_lines=True)
            st.caption("A notebook shares this workspace, so it reuses the episodes that are stored.")


def _pin(view: MakeView) -> None:
    with errors_toasted():
        kept = pin(view())
        st.toast(f"Pinned **{plain(kept.title)}**. It is on the Report page.", icon=":material/push_pin:")
