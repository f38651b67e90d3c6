"""Compose low levels with high levels, watch them, and see which level holds a pair back."""

import streamlit as st

from rollscope.hierarchy.api import SWEEP_JOB, TRANSFER_JOB
from rollscope.hierarchy.views import verdict
from rollscope.ui import hierarchy
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import chosen_job, job_panel, show_why_incomplete
from rollscope.ui.pickers import switch
from rollscope.ui.selection import choose
from rollscope.ui.showing import show_verdict
from rollscope.ui.text import headline
from rollscope.ui.train.links import train_button

with st.sidebar:
    view = switch("View", ["Sweep", "Transfer"], "view", width="stretch")

top = st.container()
kind = SWEEP_JOB if view == "Sweep" else TRANSFER_JOB
jobs = job_panel(kind, live=True)
job = chosen_job(jobs, of="view") if jobs else None

with st.sidebar:
    form = hierarchy.compose_form if view == "Sweep" else hierarchy.transfer_form
    if can_launch() and (launched := form()):
        choose(job=launched)
        st.rerun()
    train_button("Train a level", "train", "low", env="car")

if job is None:
    with top:
        headline(
            "Nothing has been composed yet.",
            advice("Choose levels in the sidebar. Add a folder of yours in the Library."),
        )
else:
    sweep = kind.read(job)
    index = hierarchy.chosen_cell(sweep, arriving=job.state == "running")
    cell = sweep.cells[index]
    pair = hierarchy.chosen_pair(cell)
    with top:
        if pair is None:
            headline(sweep.headline(index), "")
        else:
            show_verdict(verdict(sweep, index), sweep.sample_text(cell))
        show_why_incomplete(job)
    scores, player = st.columns([11, 9], gap="medium")
    with scores:
        hierarchy.show_scores(sweep, index)
        hierarchy.show_seeds(cell, pair)
    if pair is not None:
        with player:
            hierarchy.show_episode(sweep, index, pair)
        hierarchy.show_fault(sweep, index, pair)
