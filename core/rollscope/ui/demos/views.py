"""The charts, the list and the player of the Demos page."""

from collections.abc import Sequence

import numpy as np
import streamlit as st

from rollscope.demos import views
from rollscope.demos.results import DemoSet
from rollscope.demos.views import Selection
from rollscope.ui.demos.choices import FILTERS, SET
from rollscope.ui.pickers import tabs
from rollscope.ui.selection import among, choose, named
from rollscope.ui.showing import download_buttons, frame_of, show_chart, show_grid, show_player

_TABLE = "demo_table"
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
    """The set and the number that the address names. By default, one of typical length."""
    of, usual = (SET, "compared", *FILTERS), shown[0].demos.typical
    offered = {_name(0, usual): (shown[0], usual)}
    for name in named("demo", of):
        place, _, number = name.rpartition("-")
        one = shown[-1] if place == "other" else shown[0]
        if number.isdecimal() and len(number) < 10 and int(number) in one.demos.numbers:
            offered[name] = (one, int(number))
    return offered[among("demo", offered, _name(0, usual), of=of, what="demonstration")]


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
    titled = {view.title(): view for view in charts}

    def watch(place: int, row: int, *_: object) -> None:
        if place < len(sets) and row < len(sets[place]):
            choose(demo=_name(place, sets[place].numbers[row]))

    with tabs(titled, "chart", of=SET) as title:
        view = titled[title]
        show_chart(
            views.chart(shown, view, other), _CHARTS[view], clickable=view != "actions", on_click=watch
        )


def show_table(shown: Selection) -> None:
    def watch_selected() -> None:
        for row, _ in st.session_state[_TABLE]["selection"]["cells"]:
            choose(demo=_name(0, shown.demos.numbers[row]))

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


def _name(place: int, number: int) -> str:
    return f"other-{number}" if place else str(number)
