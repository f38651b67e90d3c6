"""Progress, time left and cancel for background jobs. Their state is read from the workspace."""

import time
from collections.abc import Callable, Sequence

import streamlit as st

from rollscope.api.rollouts import recent_jobs
from rollscope.figures.numbers import duration_text
from rollscope.ui.text import plain
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobStatus

_POLL_BUSY_SECONDS, _POLL_IDLE_SECONDS = 0.5, 3.0
_REDRAW_SECONDS = 1.5


def job_panel(
    *kinds: str, live: bool = False, extra: Callable[[JobStatus], None] | None = None
) -> list[JobStatus]:
    """Show the running jobs of these kinds, and redraw the page when one starts or ends.

    Args:
        live: also redraw the page as work is done, so that results appear as they arrive.
        extra: draws more under a running job's bar at every poll, such as its loss curve.

    Returns:
        The recent jobs, newest first.
    """
    drawn, drawn_at = recent_jobs(*kinds), time.monotonic()
    busy = any(job.state == "running" for job in drawn)

    # It polls when idle too, to notice a job that another tab or a command has started.
    @st.fragment(run_every=_POLL_BUSY_SECONDS if busy else _POLL_IDLE_SECONDS)
    def poll() -> None:
        jobs = recent_jobs(*kinds)
        advanced = [job.done for job in jobs] != [job.done for job in drawn]
        due = live and advanced and time.monotonic() - drawn_at > _REDRAW_SECONDS
        if due or _states(jobs) != _states(drawn):
            st.rerun()
        for job in jobs:
            if job.state == "running":
                _show_progress(job)
                if extra is not None:
                    extra(job)

    poll()
    return drawn


def _states(jobs: Sequence[JobStatus]) -> list[tuple[str, str]]:
    return [(job.id, job.state) for job in jobs]


def _show_progress(job: JobStatus) -> None:
    count = f"{job.done:,} of {job.total:,}" if job.total else "starting"
    left = "" if job.seconds_left is None else f", about {duration_text(job.seconds_left)} left"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(
            min(1.0, job.done / job.total) if job.total else 0.0, f"{plain(job.title)}: {count}{left}"
        )
        st.button("Cancel", key=f"cancel.{job.id}", on_click=open_workspace().jobs.cancel, args=(job.id,))
