"""The Library's folders: adding and removing them, and choosing the one on screen."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from rollscope.files import DEMO_FOLDER, short_path
from rollscope.formats.items import Item
from rollscope.formats.names import printable
from rollscope.library.api import add_demo, add_folder, remove_folder
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.rollouts.results import WatchState
from rollscope.specs import digest
from rollscope.training.api import TRAINING_JOB
from rollscope.ui.access import can_launch
from rollscope.ui.library import library, rescan
from rollscope.ui.library_page.launching import start_watching
from rollscope.ui.selection import say_if_gone
from rollscope.ui.text import errors_shown, plain
from rollscope.workspace.folders import folder_names, library_folders
from rollscope.workspace.jobs import recent_jobs

_POLL_SECONDS = 3
_SHOWN = "in"
_EVERY_FOLDER = "All folders"


def folder_controls() -> None:
    st.subheader("Folders", anchor=False)
    if can_launch():
        _folder_form()
    folders = library_folders()
    for folder in folders:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.text(_tail(folder), width="stretch", help=plain(folder) if folder != DEMO_FOLDER else None)
            if can_launch():
                st.button(
                    ":material/close:",
                    key=f"remove.{digest(str(folder))}",
                    type="tertiary",
                    help="Take it off this list. No file is touched.",
                    on_click=_remove,
                    args=(folder,),
                )
    if can_launch():
        with st.container(horizontal=True):
            st.button("Rescan", icon=":material/refresh:", on_click=rescan)
            if DEMO_FOLDER not in folders:
                st.button("Add the demo", on_click=add_demo)


def shown_folders() -> Sequence[Path]:
    """The one that the user picks, at first the newest, or all of them."""
    folders = library_folders()
    if len(folders) < 2:
        return folders
    choices = {name: [folder] for name, folder in folder_names(folders).items()} | {_EVERY_FOLDER: folders}
    say_if_gone(_SHOWN, choices, "folder")
    name = st.selectbox(
        "Folder", list(choices), key=_SHOWN, label_visibility="collapsed", bind="query-params"
    )
    return choices[name]


def follow_new_files(drawn: tuple[Item, ...]) -> None:
    """While a run trains here or a folder is watched, redraw the page as its checkpoints appear."""
    running = [job for job in recent_jobs(TRAINING_JOB, ROLLOUT_JOB) if job.state == "running"]
    if any(job.kind != ROLLOUT_JOB.name or WatchState.of(job) for job in running):

        @st.fragment(run_every=_POLL_SECONDS)
        def poll() -> None:
            if library() != drawn:
                st.rerun()

        poll()


def _folder_form() -> None:
    with st.form("add_folder", border=False):
        typed = st.text_input("A folder on this machine", placeholder="~/runs", key="folder")
        with st.container(horizontal=True, wrap=False):
            added = st.form_submit_button("Add folder", icon=":material/add:", width="stretch")
            watched = st.form_submit_button(
                "Watch",
                icon=":material/visibility:",
                help="Add it, and roll out each checkpoint as training writes it. It may still be empty.",
            )
    if added or watched:
        with errors_shown(), st.spinner("Scanning…"):
            add_folder(typed, may_be_empty=watched)
            rescan()
            folders = library_folders()
            st.session_state[_SHOWN] = next(iter(folder_names(folders)))
            if watched:
                start_watching(folders[0])


def _remove(folder: Path) -> None:
    remove_folder(folder)
    if st.session_state.get(_SHOWN) not in (names := list(folder_names(library_folders()))):
        st.session_state[_SHOWN] = next(iter(names), None)


def _tail(folder: Path) -> str:
    shown = printable(short_path(folder))
    return shown if len(shown) <= 28 else "…" + shown[-27:]
