"""The runs of a launch, each with its progress and its buttons."""

from collections.abc import Callable, Sequence
from pathlib import Path

import streamlit as st

from rollscope.training.api import RUN_JOB, TRAINING_JOB, recent_trainings, resume_runs
from rollscope.training.results import Training, TrainingRun, values_text
from rollscope.ui.access import can_launch
from rollscope.ui.text import errors_toasted, plain
from rollscope.wording import counted, duration_text, number_text

OPEN_LOG = "train.log"
_POLL_BUSY_SECONDS, _POLL_IDLE_SECONDS = 1.0, 3.0
_MOST_ROWS = 40
_ICONS = {"finished": ":green[:material/check_circle:] ", "crashed": ":red[:material/error:] "}


def follow(drawn: Sequence[Training], draw: Callable[[Sequence[Training]], None]) -> None:
    """Call `draw` with the workspace's trainings, again and again while any is active.

    The page is redrawn when one starts or stops, be it from another tab or from a command.
    """
    if not any(training.is_active for training in drawn):
        draw(drawn)

    @st.fragment(run_every=_POLL_BUSY_SECONDS if _active(drawn) else _POLL_IDLE_SECONDS)
    def poll() -> None:
        now = recent_trainings()
        if _active(now) != _active(drawn) or len(now) != len(drawn):
            st.rerun()
        if _active(now):
            draw(now)

    poll()


def show_runs(training: Training, metric: str | None = None, *, with_logs: bool = True) -> None:
    """A finished run shows its last value of `metric`."""
    # Of a large grid, those that need attention.
    urgent = sorted(
        training, key=lambda run: (run.state not in ("training", "crashed"), run.state == "finished")
    )
    listed = {run.path for run in urgent[:_MOST_ROWS]}
    for place, (run, value) in enumerate(zip(training, training.last_values(metric), strict=True)):
        if run.path in listed:
            _show_run(training, run, value, f"{training.id}.{place}", with_logs)
    if len(training) > len(listed):
        st.caption(f"And {counted(len(training) - len(listed), 'more run')}.")


def launch_buttons(training: Training) -> None:
    """Cancel and resume, for all its runs at once."""
    if can_launch() and training.is_active:
        cancel = TRAINING_JOB.job(training.id).cancel
        st.button("Cancel", key=f"train.cancel.{training.id}", icon=":material/stop_circle:", on_click=cancel)
    if can_launch() and any(run.can_resume for run in training):
        how = f"From the last save. This method resumes {training.request.method.resumes}."
        if st.button("Resume", key=f"train.resume.{training.id}", icon=":material/play_arrow:", help=how):
            _resume(training, None)


def run_name(run: TrainingRun) -> str:
    name = ", ".join(filter(None, (values_text(run.values), f"seed {run.seed}")))
    return name[0].upper() + name[1:]


def _show_run(training: Training, run: TrainingRun, value: float | None, key: str, with_logs: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        label = f"{_ICONS.get(run.state, '')}{plain(run_name(run))} :gray[· {_state_text(run)}]"
        if run.state == "finished":
            ending = "" if value is None else f" :gray[at] **{number_text(value)}**"
            st.markdown(f":small[{label}{ending}]", width="stretch")
        else:
            st.progress(min(1.0, run.done / run.total) if run.total else 0.0, label)
        can_stop, can_resume = can_launch() and run.is_active, can_launch() and run.can_resume
        if can_stop and _icon_button("stop_circle", "Cancel this run", f"train.stop.{key}"):
            RUN_JOB.cancel(run.job_id)
            st.rerun()
        if can_resume and _icon_button("play_arrow", "Resume this run", f"train.go.{key}"):
            _resume(training, [run.path])
        if with_logs and _icon_button("article", "Show its log", f"train.log.{key}"):
            st.session_state[OPEN_LOG] = run.path
            st.rerun()


def _state_text(run: TrainingRun) -> str:
    share = f"{run.done / run.total:.0%}" if run.total else ""
    if run.state == "training":
        return share + (f", {duration_text(run.seconds_left)} left" if run.seconds_left is not None else "")
    return f"{run.state} at {share}" if share and run.can_resume else run.state


def _icon_button(icon: str, meaning: str, key: str) -> bool:
    return st.button(f":material/{icon}:", key=key, type="tertiary", help=meaning)


def _resume(training: Training, paths: Sequence[Path] | None) -> None:
    with errors_toasted():
        resume_runs(training, paths)
        st.rerun()


def _active(trainings: Sequence[Training]) -> list[str]:
    return sorted(training.id for training in trainings if training.is_active)
