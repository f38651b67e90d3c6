"""Background jobs on a page: progress, cancel, and whose results are shown."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import streamlit as st

from rollscope.errors import UsageError
from rollscope.rollouts.results import WatchState
from rollscope.ui.access import can_launch
from rollscope.ui.pickers import select_box
from rollscope.ui.selection import Of, named
from rollscope.ui.text import plain, show_error
from rollscope.wording import counted, duration_text
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import JobKind, recent_jobs

_POLL_BUSY_SECONDS, _POLL_IDLE_SECONDS = 0.5, 3.0
_REDRAW_SECONDS = 1.5
_MOST_BARS = 4
_WAIT_FOR_ALL_SECONDS, _WAIT_FOR_SOME_SECONDS = 0.25, 0.8


def job_panel(
    *kinds: JobKind[Any], live: bool = False, extra: Callable[[JobRecord], None] | None = None
) -> list[JobRecord]:
    """Show the running jobs of these kinds, and redraw the page when one starts or ends.

    Args:
        live: also redraw the page as work is done, so that results appear as they arrive.
        extra: draws more under a running job's bar at every poll, such as its loss curve.

    Returns:
        The recent jobs, newest first.
    """
    drawn, drawn_at = recent_jobs(*kinds), time.monotonic()
    busy = any(job.state == "running" and not _is_idle_watch(job) for job in drawn)

    # It polls when idle too, to notice a job that another tab or a command has started.
    @st.fragment(run_every=_POLL_BUSY_SECONDS if busy else _POLL_IDLE_SECONDS)
    def poll() -> None:
        jobs = recent_jobs(*kinds)
        if _states(jobs) != _states(drawn):
            st.rerun()
        advanced = [old for job, old in zip(jobs, drawn, strict=True) if _work(job) != _work(old)]
        is_first = any(old.done == 0 for old in advanced)
        if live and advanced and (is_first or time.monotonic() - drawn_at > _REDRAW_SECONDS):
            st.rerun()
        running = sorted((job for job in jobs if job.state == "running"), key=lambda job: not job.total)
        for job in running[:_MOST_BARS]:
            _show_progress(job)
            if extra is not None:
                extra(job)
        if len(running) > _MOST_BARS:
            st.caption(f"And {counted(len(running) - _MOST_BARS, 'more job')}.")

    poll()
    return drawn


def let_results_arrive(job_id: str) -> None:
    """A moment's wait after a launch, which is shorter than drawing a page with nothing on it."""
    began = time.monotonic()
    while (job := open_workspace().jobs.get(job_id)).state == "running":
        if time.monotonic() - began > (_WAIT_FOR_ALL_SECONDS if job.done else _WAIT_FOR_SOME_SECONDS):
            return
        time.sleep(0.01)


def _states(jobs: Sequence[JobRecord]) -> list[tuple[str, str]]:
    return [(job.id, job.state) for job in jobs]


def _work(job: JobRecord) -> object:
    return job.done, WatchState.of(job) and (job.request["rollouts"], _is_idle_watch(job))


def _is_idle_watch(job: JobRecord) -> bool:
    return (watch := WatchState.of(job)) is not None and not watch.evaluating


def _show_progress(job: JobRecord) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if (watch := WatchState.of(job)) and not watch.evaluating:
            waiting = watch.waiting
            state = (
                f"{counted(waiting, 'file is', 'files are')} still being written" if waiting else "up to date"
            )
            so_far = counted(len(job.request["rollouts"]), "checkpoint")
            st.markdown(f":material/visibility: {plain(job.title)}: {so_far}, {state}.", width="stretch")
        else:
            count = f"{job.done:,} of {job.total:,}" if job.total else "starting"
            left = "" if job.seconds_left is None else f", about {duration_text(job.seconds_left)} left"
            share = min(1.0, job.done / job.total) if job.total else 0.0
            st.progress(share, f"{plain(job.title)}: {count}{left}")
        if can_launch():
            label = "Stop watching" if watch else "Cancel"
            st.button(label, key=f"cancel.{job.id}", on_click=open_workspace().jobs.cancel, args=(job.id,))


def chosen_job(jobs: Sequence[JobRecord], of: Of = ()) -> JobRecord:
    """The job of these kinds that the address names, however old, or else the first. It draws the picker."""
    listed = {job.id: job for job in jobs}
    for name in set(named("job", of)[:1]) - set(listed):
        with suppress(UsageError):
            if (job := open_workspace().jobs.get(name)).kind in {one.kind for one in jobs}:
                listed[name] = job
    return listed[job_picker(list(listed.values()), "job", of)]


def job_picker(jobs: Sequence[JobRecord], name: str, of: Of = ()) -> str:
    titles = Counter(job.title for job in jobs)
    labels = {job.id: job_label(job, titles[job.title] > 1) for job in jobs}
    with st.sidebar:
        return select_box("Results on screen", labels, name, of=of, what=name, format_func=labels.__getitem__)


def show_why_incomplete(job: JobRecord) -> None:
    if job.error:
        show_error(job.error)
    if job.state in ("cancelled", "interrupted"):
        st.caption(f"This job was {job.state}. Launch it again to run the episodes that it lacks.")


def job_label(job: JobRecord, has_namesake: bool = False) -> str:
    """The box is narrow, so what tells it from the others comes first."""
    when = "demo" if job.from_demo else time.strftime("%d %b %H:%M:%S", time.localtime(job.created))
    return f"{when} · {job.title}" if has_namesake else f"{job.title} · {when}"
