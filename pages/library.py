"""The user's folders, as a table of runs and checkpoints."""

import streamlit as st

from rollscope.api.library_table import filtered, library_headline, run_table, with_scores
from rollscope.figures.numbers import counted
from rollscope.files import APP_FOLDER
from rollscope.ui import library_views as views
from rollscope.ui.launch_form import preselect
from rollscope.ui.library import library
from rollscope.ui.text import headline

with st.sidebar:
    views.folder_controls()

items = library()
if not items:
    headline("The Library is empty.", "Add the folder that your training runs saved into, in the sidebar.")
    st.stop()

headline(library_headline(items), "Select rows to roll them out. Select one to see what is inside it.")
everything = with_scores(views.cached_table(items))
is_checkpoint = everything["Kind"] == "checkpoint"

with st.container(horizontal=True, vertical_alignment="center"):
    view = st.segmented_control(
        "Show",
        list(views.COLUMNS),
        default="Checkpoints" if is_checkpoint.any() else "Other files",
        required=True,
        key="show",
        label_visibility="collapsed",
        bind="query-params",
    )
    search = st.text_input(
        "Search",
        placeholder="Search",
        icon=":material/search:",
        key="search",
        label_visibility="collapsed",
        bind="query-params",
    )
    envs, algorithms = (
        st.multiselect(
            column,
            sorted(everything[column].dropna().unique()),
            placeholder=f"Any {column.lower()}",
            key=f"{column.lower()}s",
            label_visibility="collapsed",
            bind="query-params",
        )
        for column in ("Env", "Algorithm")
    )

rows = run_table(everything) if view == "Runs" else everything[is_checkpoint == (view == "Checkpoints")]
shown = filtered(rows, search, envs, algorithms)
if shown.empty:
    st.info("Nothing matches. Clear the search or a filter, or show another kind.")
    st.stop()

selected = views.selectable_table(shown, view)
meant = shown if selected.empty else selected
places = everything.index[everything["Run"].isin(meant["Run"])] if view == "Runs" else meant.index
chosen = [items[place] for place in places]
checkpoints = [item for item in chosen if item.kind == "checkpoint"]
label = f"Roll out {counted(len(checkpoints), 'checkpoint')}" + (" shown" if selected.empty else "")
if checkpoints and st.button(label, type="primary", icon=":material/play_circle:", key="roll_out"):
    preselect(checkpoints)
    st.switch_page(APP_FOLDER / "pages" / "rollouts.py")
if len(selected) == 1:
    views.show_details(chosen)
