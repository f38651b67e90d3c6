"""The choice of metric, which every view of the Rollouts page follows."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from rollscope.errors import RollscopeError, UsageError
from rollscope.rollouts.api import offered_metrics
from rollscope.rollouts.results import Rollouts
from rollscope.ui.access import can_launch
from rollscope.ui.pickers import select_box, switch
from rollscope.ui.rollouts.playing import RESULTS
from rollscope.ui.selection import choose
from rollscope.ui.text import plain, show_error
from rollscope.workspace.job_store import JobRecord

_DIRECTIONS = {"higher": "Higher is better", "lower": "Lower is better"}
_REDUCTIONS = {
    "sum": "Sum",
    "mean": "Mean",
    "last": "Last value",
    "min": "Lowest value",
    "max": "Highest value",
    "any": "True at any step",
    "all": "True at every step",
}


def choose_metric(results: Rollouts, jobs: Sequence[JobRecord]) -> Rollouts:
    """The results, scored by what the user chose in the sidebar."""
    with st.sidebar:
        names = offered_metrics(results)
        name = select_box("Score by", names, "metric", of=RESULTS, what="metric")
        if any(one.measures.needs_replay for one in results):
            if can_launch():
                _offer_replay(results)
        elif len(results.metric_names()) <= len(("return", "length")):
            _offer_example(jobs)
        if name == "return":
            return results
        try:
            return _scored(results, name)
        except RollscopeError as error:
            show_error(error)
            return results


def _scored(results: Rollouts, name: str) -> Rollouts:
    usual = results.scored_by(name).metric
    if usual.reduction is not None:
        label = _REDUCTIONS.__getitem__
        how = select_box(
            "Over an episode", _REDUCTIONS, "reduce", usual.reduction, of="metric", format_func=label
        )
        name = name if how == usual.reduction else f"{name}:{how}"
    way = "lower" if usual.lower_is_better else "higher"
    way = switch("Direction", _DIRECTIONS, "better", way, of="metric", format_func=_DIRECTIONS.__getitem__)
    scored = results.scored_by(name, way == "lower")
    if not any(one.score for one in scored):
        raise UsageError(f"No episode has a finite value of {name}, so the page shows return.")
    st.caption(plain(scored.metric.meaning))
    return scored


def _offer_replay(results: Rollouts) -> None:
    about = (
        "These episodes were stored without the numbers in the env's info. A checked replay recovers them."
    )
    if st.button("Find more metrics", "fill_in", about, icon=":material/replay:", type="tertiary"):
        with st.spinner("Replaying the episodes"):
            problems = [f"{one.name}: {one.measures.problem}" for one in results if one.measures.problem]
        if not problems:
            st.rerun()
        show_error(problems[0])


def _offer_example(jobs: Sequence[JobRecord]) -> None:
    if job := next((job for job in jobs if job.from_demo and "reward terms" in job.title), None):
        show = partial(choose, job=job.id, metric="success")
        label, about = (
            "See reward terms and a success rate",
            "This env reports no numbers in its info. The demo's cars do.",
        )
        st.button(label, "example", about, show, type="tertiary", icon=":material/arrow_forward:")
