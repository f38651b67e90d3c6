"""One launch on screen: how it stands, its curves or a log, and where to go next."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import streamlit as st

from rollscope.files import short_path
from rollscope.formats.names import printable
from rollscope.library.api import add_folder
from rollscope.rollouts.api import start_rollout_at_once
from rollscope.training.api import EXAMPLE, TRAINING_JOB
from rollscope.training.results import Training, metric_title
from rollscope.training.views import curves, verdict
from rollscope.ui.access import can_launch
from rollscope.ui.jobs import job_picker, let_results_arrive
from rollscope.ui.library import rescan
from rollscope.ui.selection import among, choose, go_to
from rollscope.ui.showing import show_chart, show_live_chart, show_verdict
from rollscope.ui.text import errors_toasted, headline, plain, show_error
from rollscope.ui.train.links import fill_form
from rollscope.ui.train.runs import OPEN_LOG, launch_buttons, run_name, show_runs
from rollscope.wording import counted
from rollscope.workspace.folders import folder_names, library_folders
from rollscope.workspace.job_store import JobRecord

_LOG_LINES = 200
_RUNS_UNSCROLLED = 10
_MOST_OTHERS = 5
_PAGES = {
    "library": ("folder_open", "See its checkpoints."),
    "rollouts": ("play_circle", "Roll its checkpoints out, 20 episodes each, and watch them."),
    "hierarchy": ("account_tree", "Compose it with other levels."),
    "seeds": ("leaderboard", "Compare its runs, with intervals over seeds."),
}


def chosen_training(trainings: Sequence[Training]) -> Training:
    """The one that the address names, or else the newest."""
    by_id = {one.id: one for one in trainings}
    return by_id[among("training", by_id, trainings[0].id, what="training")]


def training_picker(trainings: Sequence[Training]) -> None:
    listed = [
        JobRecord(
            id=one.id, kind=TRAINING_JOB.name, title=one.title, request={}, state="done", created=one.started
        )
        for one in trainings
    ]
    job_picker(listed, "training")


def show_training(trainings: Sequence[Training]) -> None:
    training = chosen_training(trainings)
    if training.metrics and not training.is_active:
        show_verdict(verdict(training), _detail(training))
    else:
        headline(training.headline(), _detail(training))
    for error in list(dict.fromkeys(run.error for run in training if run.error))[:2]:
        names = [run_name(run) for run in training if run.error == error]
        more = f" and {counted(len(names) - 1, 'other run')}" if len(names) > 1 else ""
        show_error(f"{names[0]}{more} crashed. {error}")
    with st.container(horizontal=True, vertical_alignment="center"):
        metric = _choose_metric(training)
        st.space("stretch")
        launch_buttons(training)
        _page_buttons(training)
    chart, runs = st.columns([3, 2], gap="medium")
    with chart:
        _show_curves_or_log(training, metric)
    height: int | Literal["content"] = "content" if len(training) <= _RUNS_UNSCROLLED else 420
    with runs, st.container(height=height, border=False, gap="xxsmall", key="train-runs"):
        show_runs(training, metric)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.code(shlex.join(training.command), "bash", wrap_lines=True)
        if can_launch() and st.button("Copy to the form", key="train.edit", icon=":material/edit:"):
            fill_form(training.request)
            st.rerun()
    for other in [one for one in trainings if one.is_active and one is not training][:_MOST_OTHERS]:
        label = f"Meanwhile, {plain(other.headline())}"
        if st.button(label, key=f"train.show.{other.id}", icon=":material/arrow_forward:", type="tertiary"):
            choose(training=other.id)
            st.rerun()


def _detail(training: Training) -> str:
    if training.path == EXAMPLE:
        invitation = " Press Train to run it yourself, or choose any other method." if can_launch() else ""
        return f"An example, of which the demo keeps the curves.{invitation}"
    if training.is_active:
        joining = "Checkpoints join the Library as they are saved."
        return joining if _listed_folder(training) else f"In {training.path}"
    if any(run.state in ("cancelled", "interrupted") for run in training):
        return "Its checkpoints are kept, and Resume carries on from the last save."
    if not any(run.state == "finished" for run in training):
        return "Its log has the details."
    return "These values were logged during training; they are not a fresh evaluation."


def _choose_metric(training: Training) -> str | None:
    if not training.metrics:
        return None
    return st.selectbox(
        "Curve",
        training.metrics,
        format_func=metric_title,
        key=f"train.metric.{training.id}.{training.metrics[0]}",
        label_visibility="collapsed",
        width=230,
        on_change=_close_log,
    )


def _show_curves_or_log(training: Training, metric: str | None) -> None:
    if run := next((run for run in training if run.path == st.session_state.get(OPEN_LOG)), None):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"{plain(run_name(run))}: the end of its log", width="stretch")
            st.button(
                "Curves", key="train.curves", icon=":material/close:", type="tertiary", on_click=_close_log
            )
        with st.container(height=360, border=False, autoscroll=True):
            lines = run.log().splitlines()[-_LOG_LINES:]
            st.code("\n".join(lines) or "Nothing has been printed yet.", None, wrap_lines=True)
    elif metric is None:
        with st.container(height=400, vertical_alignment="center", horizontal_alignment="center"):
            waiting = "The curves begin with the first report."
            st.caption(waiting if training.is_active else "Nothing was logged.", width="content")
    elif training.is_active:
        show_live_chart(training.plot(metric), "live.training")
    else:
        show_chart(curves(training, metric), "train.chart", clickable=False)


def _close_log() -> None:
    st.session_state.pop(OPEN_LOG, None)


def _listed_folder(training: Training) -> Path | None:
    """The Library's folder that holds it."""
    return next((folder for folder in library_folders() if training.path.is_relative_to(folder)), None)


def _page_buttons(training: Training) -> None:
    if training.path == EXAMPLE or not training.metrics or not (can_launch() or _listed_folder(training)):
        return
    family, pages = training.request.method.family, ["library"]
    if can_launch():
        pages.append("hierarchy" if family == "hierarchy" else "rollouts")
    # A clone's curves are in its policy's file, which the Seeds page does not read.
    if family != "imitation":
        pages.append("seeds")
    for page in pages:
        icon, meaning = _PAGES[page]
        if st.button(page.title(), key=f"train.to.{page}", icon=f":material/{icon}:", help=meaning):
            with errors_toasted():
                go_to(page, **_prepare_page(page, training))


def _prepare_page(page: str, training: Training) -> dict[str, str]:
    """Makes the runs available on that page, and returns the choices that show them."""
    if _listed_folder(training) is None:
        add_folder(training.path)
    rescan()
    if page == "library":
        names = {folder: name for name, folder in folder_names(library_folders()).items()}
        query = {"in": names[_listed_folder(training) or training.path], "search": training.path.name}
        return query | ({"show": "Other files"} if training.request.method.family == "hierarchy" else {})
    if page == "rollouts":
        job = start_rollout_at_once(*(run.path for run in training if run.curves()))
        let_results_arrive(job.id)
        return {"job": job.id}
    if page == "seeds":
        return {"runs_from": printable(short_path(training.path))}
    return {}
