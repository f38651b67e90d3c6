"""Which job's results a page shows. It is kept in the URL."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import streamlit as st

from rollscope.errors import UsageError
from rollscope.ui.selection import named_among
from rollscope.ui.text import show_error
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord


def chosen_job(jobs: Sequence[JobRecord]) -> JobRecord:
    """The job of this kind that the URL names, however old, or else the first."""
    found = {}
    with suppress(UsageError):
        if (job := open_workspace().jobs.get(st.query_params.get("job", ""))).kind == jobs[0].kind:
            found[job.id] = job
    named = named_among("job", found, "job")
    return jobs[0] if named is None else found[named]


def job_picker(jobs: Sequence[JobRecord], current: JobRecord, show: Callable[[str], None]) -> None:
    """`show` is given the id of the job that the user picks."""
    labels = {job.id: _label(job) for job in (*jobs, current)}
    # A new key for each job: a poll may still carry the old widget's value, which would count as a change.
    key = f"shown_job.{current.id}"

    def picked() -> None:
        if st.session_state[key] != current.id:
            show(st.session_state[key])

    st.container(key="shown_job").selectbox(
        "Results on screen",
        list(labels),
        index=list(labels).index(current.id),
        format_func=labels.__getitem__,
        key=key,
        on_change=picked,
    )


def show_why_incomplete(job: JobRecord) -> None:
    if job.error:
        show_error(job.error)
    if job.state in ("cancelled", "interrupted"):
        st.caption(f"This job was {job.state}. Launch it again to run the episodes that it lacks.")


def _label(job: JobRecord) -> str:
    if job.from_demo:
        return f"{job.title} · demo"
    return f"{job.title} · {time.strftime('%d %b %H:%M:%S', time.localtime(job.created))}"
