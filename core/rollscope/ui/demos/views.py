"""The charts, the list and the player of the Demos page."""

from collections.abc import Sequence

import numpy as np
import streamlit as st

from rollscope.demos import views
from rollscope.demos.results import DemoSet
from rollscope.demos.views import Selection
from rollscope.ui.selection import tied_parameter
from rollscope.ui.showing import download_buttons, frame_of, show_chart, show_grid, show_player, take_click

_TABLE, _WATCHED = "demo_table", "demo"
_CHARTS: dict[views.Chart, str] = {
    "length": "demo_lengths",
    "return": "demo_returns",
    "actions": "demo_actions",
}
_TABLE_HEIGHT = 213
_COLUMNS = {
    "number": st.column_config.NumberColumn("No.", width=50),
    "name": st.column_config.TextColumn("Source"),
}


def watched(shown: Sequence[Selection]) -> tuple[Selection, int]:
    """The set and the number that the URL names, after any click. By default, one of typical length."""
    sets = [one.demos for one in shown]
    tied_parameter(_WATCHED, [one.path for one in sets])
    for chart in _CHARTS.values():
        if (click := take_click(chart)) and click[0] < len(sets) and click[1] < len(sets[click[0]]):
            _watch(click[0], int(sets[click[0]].numbers[click[1]]))
    place, _, number = st.query_params.get(_WATCHED, "").rpartition("-")
    named = shown[-1] if place == "other" else shown[0]
    if number.isdecimal() and len(number) < 10 and int(number) in named.demos.numbers:
        return named, int(number)
    return shown[0], sets[0].typical


def show_watched(shown: Selection, number: int) -> None:
    tracks = show_player(views.film(shown, number), "demo_player", downloads=False)
    if tracks[0].film is not None:
        with st.container(horizontal=True):
            download_buttons(tracks, "demo_player")


def show_charts(shown: Selection, other: DemoSet | None) -> None:
    sets = [shown.demos] if other is None else [shown.demos, other]
    offered = {
        "return": any(one.has_returns for one in sets),
        "actions": any(one.contents.has_actions for one in sets),
    }
    charts = [view for view in _CHARTS if offered.get(view, True)]
    if np.ptp(np.concatenate([one.lengths for one in sets])) == 0:
        charts.sort(key=lambda view: view == "length")
    tabs = st.tabs([view.title() for view in charts], key="chart", on_change="rerun", bind="query-params")
    for view, tab in zip(charts, tabs, strict=True):
        if tab.open:
            with tab:
                show_chart(views.chart(shown, view, other), _CHARTS[view], clickable=view != "actions")


def show_table(shown: Selection) -> None:
    def watch_selected() -> None:
        for row, _ in st.session_state[_TABLE]["selection"]["cells"]:
            _watch(0, int(shown.demos.numbers[row]))

    view = views.table(shown)
    table = frame_of(view)
    # A source, a noise level or an outcome that all share tells no demonstration from another.
    shared = [name for name in ("name", "noise", "success") if name in table and table[name].nunique() == 1]
    show_grid(
        view,
        _TABLE,
        tallest=_TABLE_HEIGHT,
        column_config=_COLUMNS | dict.fromkeys(shared),
        selection_mode="single-cell",
        on_select=watch_selected,
    )
    st.caption("Click a row or a bar to watch it.")


def _watch(place: int, number: int) -> None:
    st.query_params[_WATCHED] = f"other-{number}" if place else str(number)
