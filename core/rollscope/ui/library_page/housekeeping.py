"""The workspace's size in the sidebar, and the dialog that makes room."""

import time

import pandas as pd
import streamlit as st

from rollscope.files import workspace_root
from rollscope.formats.names import printable
from rollscope.library import api
from rollscope.library.results import PARTS
from rollscope.specs import digest
from rollscope.ui.access import can_launch
from rollscope.ui.text import errors_shown, plain
from rollscope.wording import counted, size_text
from rollscope.workspace.home import open_workspace


def workspace_summary() -> None:
    st.subheader("Workspace", anchor=False)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.text(f"{size_text(_total(str(workspace_root())))} on disk", width="stretch")
        if can_launch() and st.button("Manage", icon=":material/hard_drive:", key="manage"):
            _manage()


@st.cache_data(ttl=60, show_spinner=False)
def _total(root: str) -> int:
    return api.workspace_usage().total


@st.dialog("Workspace", width="medium", on_dismiss=_total.clear)
def _manage() -> None:
    # The sizes stand first, but are read last, once the buttons beneath have acted.
    sizes = st.container()
    _film_controls()
    _result_controls()
    usage = api.workspace_usage()
    parts = sorted(((size, PARTS[part]) for part, size in usage.parts.items() if size), reverse=True)
    sizes.markdown(f"**{size_text(usage.total)}** in {plain(usage.root)}")
    sizes.caption(" · ".join(f"{name} {size_text(size)}" for size, name in parts))


def _film_controls() -> None:
    cap = open_workspace().films.cap / 1e6
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = st.number_input(
            "Most MB of films to keep",
            min_value=1,
            value=max(1, round(cap)),
            step=500,
            key=f"film_cap.{cap}",  # Or a cap set elsewhere meanwhile would be set back.
            width=220,
            help="The films that were watched longest ago go first. Any film can be made again.",
        )
        cleared = st.button("Clear films", key="clear_films")
    with errors_shown():
        if chosen != max(1, round(cap)):
            api.set_film_cap(chosen)
        if cleared:
            api.clear_films()


def _result_controls() -> None:
    results = api.stored_results()
    if not results:
        st.caption("There are no finished results of your own to delete.")
        return
    table = pd.DataFrame(
        {
            "Result": [printable(one.title) for one in results],
            "When": [time.strftime("%d %b %Y, %H:%M", time.localtime(one.created)) for one in results],
            "MB": [one.size / 1e6 for one in results],
        }
    )
    state = st.dataframe(
        table,
        hide_index=True,
        height="content" if len(results) <= 6 else 260,
        on_select="rerun",
        key=f"stored.{digest([one.id for one in results])}",
        column_config={"MB": st.column_config.NumberColumn(format="%,.2f")},
    )
    ids = [results[row].id for row in state["selection"]["rows"]]
    with st.container(horizontal=True, vertical_alignment="center"):
        label = f"Delete {counted(len(ids), 'result')}" if ids else "Select results to delete"
        deleted = st.button(label, icon=":material/delete:", disabled=not ids, key="delete_results")
        st.caption("Pins keep their own copies, and your folders are never touched.")
    if deleted:
        with errors_shown():
            api.delete_results(ids)
            st.rerun(scope="fragment")
