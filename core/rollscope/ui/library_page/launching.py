"""From the Library straight to results."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from rollscope.files import APP_FOLDER, DEMO_FOLDER
from rollscope.formats.items import Item
from rollscope.rollout_options import EpisodeOptions
from rollscope.rollouts.api import running_watch, start_rollout, watch_folder
from rollscope.ui.jobs import let_results_arrive
from rollscope.ui.rollouts.launch_form import preselect
from rollscope.ui.text import errors_shown
from rollscope.wording import counted
from rollscope.workspace.home import open_workspace

_ROLLOUTS_PAGE = APP_FOLDER / "pages" / "rollouts.py"


def launch_buttons(checkpoints: Sequence[Item], folders: Sequence[Path], *, whole: bool) -> None:
    """`whole` says that these are all the checkpoints of the folders."""
    own_folder = folders[0] if whole and len(folders) == 1 and folders[0] != DEMO_FOLDER else None
    if DEMO_FOLDER not in folders or not whole:
        # Whoever brings a folder, or picks from one, is about to roll it out.
        open_workspace().runner.warm_up()
    verb = "Roll out all" if whole and len(checkpoints) > 1 else "Roll out"
    label = f"{verb} {counted(len(checkpoints), 'checkpoint')}"
    with st.container(horizontal=True, vertical_alignment="center"):
        launched = st.button(label, type="primary", icon=":material/play_circle:", key="roll_out")
        adjusted = st.button("With options…", key="with_options")
        watched = own_folder is not None and st.button(
            "Watch for new ones",
            icon=":material/visibility:",
            key="watch_folder",
            help="Roll these out, then each new checkpoint as training writes it.",
        )
        beside = st.empty()
        beside.caption(f"{EpisodeOptions().episodes} episodes each, from the same start states.")
    if adjusted:
        preselect(checkpoints)
        st.switch_page(_ROLLOUTS_PAGE)
    with errors_shown():
        if launched:
            with beside, st.spinner(f"Checking {counted(len(checkpoints), 'checkpoint')}…"):
                job = start_rollout(*checkpoints)
                let_results_arrive(job.id)
            st.switch_page(_ROLLOUTS_PAGE, query_params={"job": job.id})
        if watched and own_folder is not None:
            start_watching(own_folder)


def start_watching(folder: Path) -> None:
    watch = running_watch(folder) or watch_folder(folder)
    st.switch_page(_ROLLOUTS_PAGE, query_params={"job": watch.id})
