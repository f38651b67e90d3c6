"""The parts of the Library page."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import streamlit as st

from rollscope.api.catalog import add_demo, add_folder, checkpoint_facts, library_folders, remove_folder
from rollscope.api.library_table import item_table
from rollscope.files import DEMO_FOLDER, short_path
from rollscope.formats.items import Item
from rollscope.formats.names import item_name
from rollscope.specs import digest
from rollscope.ui.library import rescan
from rollscope.ui.style import growing_frame
from rollscope.ui.text import errors_shown, plain

_ROWS_SHOWN = 12
COLUMNS = {
    "Runs": [
        "Name",
        "Env",
        "Algorithm",
        "Seed",
        "Checkpoints",
        "Step",
        "Return",
        "Against log",
        "Problem",
        "Path",
    ],
    "Checkpoints": ["Name", "Env", "Algorithm", "Seed", "Step", "Return", "Against log", "Problem", "Path"],
    "Other files": ["Name", "Kind", "Format", "Env", "Algorithm", "Problem", "Path"],
}


def folder_controls() -> None:
    st.subheader("Folders", anchor=False)
    with st.form("add_folder", border=False):
        typed = st.text_input("A folder on this machine", placeholder="~/runs", key="folder")
        submitted = st.form_submit_button(
            "Add folder", type="primary", icon=":material/add:", width="stretch"
        )
    if submitted:
        with errors_shown(), st.spinner("Scanning…"):
            add_folder(typed)
            rescan()
    folders = library_folders()
    for folder in folders:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.text(_tail(folder), width="stretch", help=plain(folder) if folder != DEMO_FOLDER else None)
            st.button(
                ":material/close:",
                key=f"remove.{digest(str(folder))}",
                type="tertiary",
                help="Take it off this list. No file is touched.",
                on_click=remove_folder,
                args=(folder,),
            )
    with st.container(horizontal=True):
        st.button("Rescan", icon=":material/refresh:", on_click=rescan)
        if DEMO_FOLDER not in folders:
            st.button("Add the demo", on_click=add_demo)


def cached_table(items: tuple[Item, ...]) -> pd.DataFrame:
    """Building the table of a large library takes longer than the rest of the page."""
    known = st.session_state.get("library.table")
    if known is None or known[0] is not items:
        known = st.session_state["library.table"] = (items, item_table(items))
    table: pd.DataFrame = known[1]
    return table


def selectable_table(table: pd.DataFrame, view: str) -> pd.DataFrame:
    """Draws the table and returns its selected rows."""
    columns = [name for name in COLUMNS[view] if table[name].notna().any() or name in ("Name", "Path")]
    long = len(table) > _ROWS_SHOWN
    state = (growing_frame("library", 460) if long else st.container()).dataframe(
        table[columns],
        hide_index=True,
        height="stretch" if long else "content",
        placeholder="–",
        on_select="rerun",
        # A selection is by row number, so it must not outlive the rows that it was made in.
        key=f"library.{digest(table['Path'].tolist())}",
        column_config={
            "Step": st.column_config.NumberColumn(
                "Last step" if view == "Runs" else "Step", format="localized"
            ),
            "Return": st.column_config.NumberColumn(format="%,.1f", help="The mean of its latest rollout"),
            "Problem": st.column_config.TextColumn(width="medium"),
        },
    )
    return table.iloc[state["selection"]["rows"]]


def show_details(items: Sequence[Item]) -> None:
    """The problems of what is selected, and the make-up of its last checkpoint."""
    for problem in list(dict.fromkeys(item.problem for item in items if item.problem))[:3]:
        st.warning(plain(problem), icon=":material/warning:")
    checkpoints = [item for item in items if item.kind in ("checkpoint", "low", "high", "flat")]
    if not checkpoints:
        return
    item = max(checkpoints, key=lambda candidate: candidate.step or 0)
    st.markdown(f"**{plain(item_name(item))}**")
    with errors_shown():
        facts = checkpoint_facts(item)
        sections = list(dict.fromkeys(fact.section for fact in facts))
        for section, tab in zip(sections, st.tabs(sections) if sections else (), strict=True):
            rows = [
                {"Name": fact.name, "Value": fact.value, "Source": "Guess: " * fact.guessed + fact.source}
                for fact in facts
                if fact.section == section
            ]
            tab.table(
                [{name: plain(text) for name, text in row.items()} for row in rows], border="horizontal"
            )


def _tail(folder: Path) -> str:
    shown = short_path(folder)
    return shown if len(shown) <= 28 else "…" + shown[-27:]
