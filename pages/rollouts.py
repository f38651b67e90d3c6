"""Launch rollouts, see their returns, and watch any episode."""

import streamlit as st

from rollscope.api.rollouts import ROLLOUT_JOB, RolloutJob
from rollscope.ui import rollout_views as views
from rollscope.ui.charts import take_click
from rollscope.ui.jobs import job_panel
from rollscope.ui.launch_form import launch_form
from rollscope.ui.rollout_watch import show_watching, watch_click, watching
from rollscope.ui.text import headline, plain

top = st.container()
jobs = job_panel(ROLLOUT_JOB, live=True)
watch_click(take_click(views.CHART))

if not jobs:
    with top:
        headline("No rollouts yet.", "Pick policies in the sidebar, or select checkpoints in the Library.")
else:
    job = views.chosen_job(jobs)
    if "watch" in st.query_params:
        # A link to an episode must outlast newer jobs.
        st.query_params["job"] = job.id
    everything = RolloutJob(job.id).results()
    by_env = everything.by_env()
    with st.sidebar:
        views.job_picker(jobs, job)
    with top:
        lead = st.empty()
        views.show_job_trouble(job, everything)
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
            headline(
                "The first episodes are on their way." if job.state == "running" else everything.headline()
            )
    else:
        results = by_env[env]
        current = watching(results, arriving=job.state == "running")
        with lead:
            headline(results.headline(), views.summary_line(results))
        if len(current.rollouts) > 1:
            player, charts = st.container(), st.container()
        else:
            charts, player = st.columns([11, 9], gap="medium")
        with charts:
            views.show_views(results, current)
            views.show_proofs(results, current.rollouts[0])
        with player:
            show_watching(results, current)

with st.sidebar:
    if launched := launch_form():
        views.show_job(launched)
        st.rerun()
