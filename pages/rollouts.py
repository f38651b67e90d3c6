"""Launch rollouts, see their returns, and watch any episode."""

import streamlit as st

from rollscope.comparisons.api import RACE_JOB
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.rollouts.results import WatchState
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import chosen_job, job_panel
from rollscope.ui.launch_form import launch_form
from rollscope.ui.pickers import pills
from rollscope.ui.rollouts.metric import choose_metric
from rollscope.ui.rollouts.race import show_race
from rollscope.ui.rollouts.switch import show_view
from rollscope.ui.rollouts.trouble import show_job_trouble
from rollscope.ui.text import headline

top = st.container()
jobs = job_panel(ROLLOUT_JOB, RACE_JOB, live=True)

if not jobs:
    with top:
        headline(
            "No rollouts yet.", advice("Pick policies in the sidebar, or select checkpoints in the Library.")
        )
elif (job := chosen_job(jobs)).kind == RACE_JOB.name:
    show_race(job, top)
else:
    everything, watch = ROLLOUT_JOB.read(job), WatchState.of(job)
    by_env = everything.by_env()
    with top:
        lead = st.empty()
        show_job_trouble(job, everything)
        env = next(iter(by_env), None)
        if len(by_env) > 1:
            env = pills("Env", by_env, "shown_env", of="job")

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
        # An unfilled placeholder would keep "on their way" above the answer until the page is drawn.
        lead.container()
        show_view(choose_metric(by_env[env], jobs), arriving=job.state == "running")

with st.sidebar:
    if can_launch():
        launch_form()
