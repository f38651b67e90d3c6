"""From a launch to its runs on the other pages."""

from pathlib import Path

import streamlit as st

from rollscope.files import APP_FOLDER
from rollscope.library.api import add_folder
from rollscope.rollouts.api import start_rollout
from rollscope.training.folders import EXAMPLE
from rollscope.training.results import Training
from rollscope.ui.access import can_launch
from rollscope.ui.jobs import let_results_arrive
from rollscope.ui.library import rescan
from rollscope.ui.seeds.controls import preselect
from rollscope.ui.text import errors_toasted
from rollscope.workspace.folders import folder_names, library_folders

_PAGES = {
    "library": ("folder_open", "See its checkpoints."),
    "rollouts": ("play_circle", "Roll its checkpoints out, 20 episodes each, and watch them."),
    "hierarchy": ("account_tree", "Compose it with other levels."),
    "seeds": ("leaderboard", "Compare its runs, with intervals over seeds."),
}


def listed_folder(training: Training) -> Path | None:
    """The Library's folder that holds it."""
    return next((folder for folder in library_folders() if training.path.is_relative_to(folder)), None)


def onward_buttons(training: Training) -> None:
    if training.path == EXAMPLE or not training.metrics or not (can_launch() or listed_folder(training)):
        return
    family = training._request.method.family
    playing = ["hierarchy" if family == "hierarchy" else "rollouts"] * can_launch()
    # A clone's curves are in its policy's file, which the Seeds page does not read.
    for page in ("library", *playing, *["seeds"] * (family != "imitation")):
        icon, meaning = _PAGES[page]
        if st.button(page.title(), key=f"train.to.{page}", icon=f":material/{icon}:", help=meaning):
            with errors_toasted():
                st.switch_page(APP_FOLDER / "pages" / f"{page}.py", query_params=_prepare(page, training))


def _prepare(page: str, training: Training) -> dict[str, str]:
    """Gives the page's query."""
    if listed_folder(training) is None:
        add_folder(training.path)
    rescan()
    if page == "library":
        names = {folder: name for name, folder in folder_names(library_folders()).items()}
        query = {"in": names[listed_folder(training) or training.path], "search": training.path.name}
        return query | ({"show": "Other files"} if training._request.method.family == "hierarchy" else {})
    if page == "rollouts":
        job = start_rollout(*(run.path for run in training if run.curves()))
        let_results_arrive(job.id)
        return {"job": job.id}
    if page == "seeds":
        preselect(training.path)
    return {}
