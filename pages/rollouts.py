"""Launch rollouts, see their returns, and watch any episode."""

import streamlit as st

from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.rollouts.results import WatchState
from rollscope.rollouts.views import summary_line, verdict
from rollscope.ui import rollouts as page
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import chosen_job, job_panel, job_picker
from rollscope.ui.launch_form import launch_form
from rollscope.ui.showing import show_verdict, take_click
from rollscope.ui.text import headline, plain

top = st.container()
jobs = job_panel(ROLLOUT_JOB, live=True)
page.watch_click(take_click(page.CHART))

if not jobs:
    with top:
        headline(
            "No rollouts yet.", advice("Pick policies in the sidebar, or select checkpoints in the Library.")
        )
else:
    job = chosen_job(jobs)
    if "watch" in st.query_params:
        # A link to an episode must outlast newer jobs.
        st.query_params["job"] = job.id
    everything, watch = ROLLOUT_JOB.read(job), WatchState.of(job)
    by_env = everything.by_env()
    with st.sidebar:
        job_picker(jobs, job, page.show_job)
    with top:
        lead = st.empty()
        page.show_job_trouble(job, everything)
        env = next(iter(by_env), None)
        if len(by_env) > 1:
            env = st.pills(
                "Env",
                list(by_env),
                default=env,
                required=True,
                format_func=plain,
                key="shown_env",
                label_visibility="collapsed",
                bind="query-params",
            )

    if env is None:
        with lead:
            if any(rollout.record.is_question for rollout in everything):
                headline("No score yet: the files do not settle how this policy is run.")
            elif job.state != "running":
                headline(everything.headline())
            elif watch:
                headline("Waiting for the first checkpoint.", watch.folder)
            else:
                headline("The first episodes are on their way.")
    else:
        results = by_env[env]
        current = page.watching(results, arriving=job.state == "running")
        with lead:
            show_verdict(verdict(results), summary_line(results))
        if len(current.rollouts) > 1:
            player, charts = st.container(), st.container()
        else:
            charts, player = st.columns([11, 9], gap="medium")
        with charts:
            page.show_views(results, current, in_training=watch is not None)
            page.show_proofs(results, current.rollouts[0])
        with player:
            page.show_watching(results, current)

with st.sidebar:
    if can_launch():
        launch_form(page.show_job)
