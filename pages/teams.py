"""Set trained teams against random and no-op teams, watch them, and mix their agents."""

import streamlit as st

from rollscope.teams.api import CROSSPLAY_JOB, TEAMS_JOB, teams_by_task
from rollscope.ui import teams as page
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import chosen_job, job_panel, show_why_incomplete
from rollscope.ui.library import library
from rollscope.ui.pickers import switch
from rollscope.ui.text import headline

with st.sidebar:
    view = switch("View", ["Scores", "Cross-play"], "view", width="stretch")

mixing = view == "Cross-play"
top = st.container()
jobs = job_panel(CROSSPLAY_JOB if mixing else TEAMS_JOB, live=True)
teams = teams_by_task(library("checkpoint")) if can_launch() else {}

if not jobs:
    with top:
        (page.mix_on_first_visit if mixing else page.evaluate_on_first_visit)(teams)
        wanted = "two teams on one task" if mixing else "a team"
        headline(
            "No teams have been mixed yet." if mixing else "No teams have been evaluated yet.",
            advice(f"Train {wanted} on the Train page, or add a folder of runs in the Library."),
        )
else:
    job = chosen_job(jobs, of="view")
    if mixing:
        page.show_crossplay(CROSSPLAY_JOB.read(job), top, arriving=job.state == "running")
    else:
        page.show_scores(TEAMS_JOB.read(job), top, arriving=job.state == "running")
    with top:
        show_why_incomplete(job)
        if not mixing:
            page.offer_new_teams(teams, jobs)

if teams:
    with st.sidebar:
        (page.crossplay_form if mixing else page.evaluation_form)(teams)
