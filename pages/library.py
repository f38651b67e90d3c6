"""The user's folders, as a table of runs and checkpoints."""

import streamlit as st

from rollscope.comparisons.api import RACE_JOB
from rollscope.library.api import with_scores
from rollscope.library.results import filtered, library_headline, rows_of
from rollscope.library.views import listing
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.training.api import RUN_JOB
from rollscope.ui import library_page as page
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import job_panel
from rollscope.ui.library import library
from rollscope.ui.pickers import multi_select, switch, text_box
from rollscope.ui.text import headline

with st.sidebar:
    page.folder_controls()
    page.workspace_summary()

items = library()
with st.sidebar:
    page.follow_new_files(items)
if not items:
    headline("The Library is empty.", advice("Add the folder that your training saved into, in the sidebar."))
    st.stop()

lead = st.container()
job_panel(ROLLOUT_JOB, RACE_JOB, RUN_JOB)
actions = st.container()
filters = st.container(horizontal=True, vertical_alignment="center")
with filters:
    folders = page.shown_folders()
everything = with_scores(page.table_within(items, folders))
checkpoint_count = int((everything["kind"] == "checkpoint").sum())
with lead:
    fewer = "Select or filter rows to roll out fewer. " if checkpoint_count > 1 and can_launch() else ""
    headline(
        library_headline([items[place] for place in everything.index]),
        f"{fewer}Select one row to see what is inside it.",
    )

with filters:
    usual = "Checkpoints" if checkpoint_count else "Other files"
    view = switch("Show", page.VIEWS, "show", usual, of="in")
    search = text_box(
        "Search",
        "search",
        placeholder="Search",
        icon=":material/search:",
        of="in",
        label_visibility="collapsed",
    )
    envs, algorithms = (
        multi_select(
            column.title(),
            sorted(everything[column].dropna().unique()),
            f"{column}s",
            of="in",
            placeholder=f"Any {column}",
            label_visibility="collapsed",
        )
        for column in ("env", "algorithm")
    )

show = page.VIEWS[view]
if not checkpoint_count:
    with actions:
        page.other_pages(everything["kind"], folders)
shown = filtered(rows_of(everything, show), search, envs, algorithms)
if shown.empty:
    st.info("Nothing matches. Clear the search or a filter, or show another kind.")
    st.stop()

selected = page.selectable_table(shown, show, listing(folders, show, search, envs, algorithms))
meant = shown if selected.empty else selected
places = everything.index[everything["run"].isin(meant["run"])] if show == "runs" else meant.index
chosen = [items[place] for place in places]
checkpoints = [item for item in chosen if item.kind == "checkpoint"]
if checkpoints and can_launch():
    with actions:
        page.launch_buttons(checkpoints, folders, whole=len(checkpoints) == checkpoint_count)
if len(selected) == 1:
    page.show_details(chosen)
