"""Charts whose points can be clicked."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import streamlit as st
from plotly.graph_objects import Figure

from rollscope.ui.pins import MakeView, content_and_view, pinnable
from rollscope.ui.style import growing_frame
from rollscope.views.view import View

_CONFIG = {
    "displaylogo": False,
    "modeBarButtonsToRemove": ["select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale2d"],
    "toImageButtonOptions": {"scale": 2, "filename": "rollscope"},
}


def show_chart(
    shown: View | Figure,
    key: str,
    view: MakeView | None = None,
    *,
    clickable: bool = True,
    tallest: int | None = None,
) -> list[Any] | None:
    """Draw the figure. In the run that a click causes, return the clicked point's customdata.

    Args:
        view: what to pin, if a figure is given. Only a running job's live curves have none.
        tallest: a figure that is taller than this scrolls.
    """
    figure, view = content_and_view(shown, view, lambda one: one.marked_figure or one.figure)
    # Plotly fades every other point after a click. The page marks what is playing instead.
    for trace in figure.select_traces(lambda trace: trace.type in ("scatter", "scattergl", "bar")):
        opacity = trace.marker.opacity if isinstance(trace.marker.opacity, float) else 1
        trace.unselected = {"marker": {"opacity": opacity}}
    height = figure.layout.height or 440
    window = (
        partial(st.container, height=tallest, border=False) if tallest and height > tallest else nullcontext
    )
    with pinnable(key, view), window(), growing_frame(key, height):
        st.plotly_chart(
            figure,
            key=key,
            height="stretch",
            config=_CONFIG,
            selection_mode="points",
            on_select=(lambda: _keep_click(key)) if clickable else "ignore",
        )
    return take_click(key)


def take_click(key: str) -> list[Any] | None:
    """The click on a chart, for a page that must know of it before it draws that chart."""
    clicked: list[Any] | None = st.session_state.pop(f"{key}.clicked", None)
    return clicked


def _keep_click(key: str) -> None:
    for point in st.session_state[key]["selection"]["points"]:
        if (data := point.get("customdata")) is not None:
            values = list(data.values()) if isinstance(data, dict) else data
            st.session_state[f"{key}.clicked"] = values if isinstance(values, list) else [values]
