"""The charts, the list and the player of the Demos page."""

from collections.abc import Sequence

import numpy as np
import streamlit as st

from rollscope.api.demo_sets import DemoSet
from rollscope.figures.demos import action_range_figure, action_share_figure, distribution_figure
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.player import show_player

_LENGTHS, _RETURNS, _TABLE, _WATCHED = "demo_lengths", "demo_returns", "demo_table", "demo"
_ROWS_SHOWN = 5
_COLUMNS = {
    "number": st.column_config.NumberColumn("No.", width=50),
    "mission": st.column_config.TextColumn("Mission"),
    "name": st.column_config.TextColumn("Source"),
    "noise": st.column_config.NumberColumn("ε"),
    "success": st.column_config.CheckboxColumn("Success"),
    "length": st.column_config.NumberColumn("Length"),
    "return": st.column_config.NumberColumn("Return", format="%.4g"),
}


def watched(sets: Sequence[DemoSet]) -> tuple[DemoSet, int]:
    """The set and the index that the URL names, after any click. By default, one of typical length."""
    for chart in (_LENGTHS, _RETURNS):
        if (click := take_click(chart)) and click[0] < len(sets) and click[1] < len(sets[click[0]]):
            _watch(click[0], int(sets[click[0]].numbers[click[1]]))
    place, _, number = st.query_params.get(_WATCHED, "").rpartition("-")
    demos = sets[-1] if place == "other" else sets[0]
    if number.isdecimal() and len(number) < 10 and len(found := np.flatnonzero(demos.numbers == int(number))):
        return demos, int(found[0])
    return sets[0], int(np.argsort(sets[0].lengths, kind="stable")[len(sets[0]) * 3 // 4])


def show_watched(demos: DemoSet, index: int) -> None:
    track = demos.track(index)
    show_player([track], "demo_player", downloads=track.film is not None)


def show_charts(sets: Sequence[DemoSet]) -> None:
    named = {demos.name: demos for demos in sets}
    if len(named) < len(sets):
        named = {
            f"{demos.path.parent.name}/{demos.name} ({place + 1})": demos for place, demos in enumerate(sets)
        }
    returns = {name: demos.returns for name, demos in named.items()}
    acting = {name: demos for name, demos in named.items() if demos.contents.has_actions}
    tabs = ["Length", *(["Return"] if any(demos.has_returns for demos in sets) else [])]
    places = dict(zip(names := [*tabs, *(["Actions"] if acting else [])], st.tabs(names), strict=True))
    with places["Length"]:
        lengths = {name: demos.lengths for name, demos in named.items()}
        show_chart(distribution_figure(lengths, "Length, in steps"), _LENGTHS)
    if "Return" in places:
        with places["Return"]:
            show_chart(distribution_figure(returns, "Return"), _RETURNS)
    if acting:
        with places["Actions"]:
            _show_actions(acting)


def show_table(demos: DemoSet) -> None:
    table = demos.table()
    # A source, a noise level or an outcome that all share tells no demonstration from another.
    shared = [name for name in ("name", "noise", "success") if name in table and table[name].nunique() == 1]

    def watch_selected() -> None:
        for row, _ in st.session_state[_TABLE]["selection"]["cells"]:
            _watch(0, int(demos.numbers[row]))

    st.dataframe(
        table.drop(columns=shared),
        key=_TABLE,
        column_config=_COLUMNS,
        hide_index=True,
        height="content" if len(table) <= _ROWS_SHOWN else 213,
        selection_mode="single-cell",
        on_select=watch_selected,
    )
    st.caption("Click a row or a bar to watch it.")


def _show_actions(named: dict[str, DemoSet]) -> None:
    shares = {name: demos.action_shares for name, demos in named.items() if demos.action_shares}
    if shares:
        figure = action_share_figure(shares)
    else:
        steps = {
            name: np.concatenate([one.actions for one in demos.episodes]) for name, demos in named.items()
        }
        figure = action_range_figure(steps)
    show_chart(figure, "demo_actions", clickable=False)


def _watch(place: int, number: int) -> None:
    st.query_params[_WATCHED] = f"other-{number}" if place else str(number)
