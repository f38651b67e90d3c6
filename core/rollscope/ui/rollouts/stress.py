"""The What breaks it view: score against each variation, the breaking points, and any cell's episodes."""

from functools import partial
from typing import get_args

import streamlit as st

from rollscope.robustness import views
from rollscope.robustness.api import STRESS_JOB, stress_again, stress_jobs, what_can_vary
from rollscope.robustness.options import BreakOptions, StressOptions
from rollscope.robustness.results import Cell, Stress
from rollscope.rollout_options import EpisodeOptions
from rollscope.rollouts.api import can_resume
from rollscope.rollouts.results import Pick, Rollout, Rollouts
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import job_label, job_panel, let_results_arrive, show_why_incomplete
from rollscope.ui.options import control, option_named
from rollscope.ui.pickers import option_box, select_box, tabs
from rollscope.ui.rollouts.playing import RESULTS, Watching
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import download_button, pinnable, show_chart, show_grid, show_player, show_table
from rollscope.ui.text import errors_shown, headline, plain, show_notes
from rollscope.views.tables import csv_text

_TEST, _TAB, _CELL, _SEED = "test", "stress", "cell", "cell_seed"
_EVERY = "Every variation"
Playing = tuple[int, Cell, int]
"""A policy's place, one of its cells, and a seed."""


def show(results: Rollouts, current: Watching) -> None:
    lead, controls = st.container(), st.container(horizontal=True, vertical_alignment="bottom", gap="small")
    job_panel(STRESS_JOB, live=True)
    if not (jobs := {job.id: job for job in stress_jobs(results)}):
        with lead:
            headline(
                "Not tested yet.", advice("Run a test to see which noise, delay or physics breaks a policy.")
            )
        if can_launch():
            with st.container(width=560):
                _launch_form(results, current.policy)
        return
    with controls:
        chosen = select_box(
            "Stress test",
            jobs,
            _TEST,
            of=RESULTS,
            what="stress test",
            label_visibility="collapsed",
            width=400,
            format_func=lambda one: job_label(jobs[one]),
        )
        job = jobs[chosen]
        with st.popover("What counts as broken", key="broken"):
            drop, threshold = (
                option_box(option_named(BreakOptions, one), of=RESULTS) for one in ("drop", "threshold")
            )
        if can_launch():
            with (form := st.popover("New test", key="new-test", on_change="rerun")), st.container(width=480):
                if form.open:
                    _launch_form(results, current.policy)
            if can_resume(job) and st.button("Resume", key="resume-test"):
                STRESS_JOB.resume(job)
                st.rerun()
    show_why_incomplete(job)
    whole = STRESS_JOB.read(job).judged(
        metric=results.metric.name,
        lower_is_better=None
        if results.metric.is_return and results.metric.sign > 0
        else results.metric.lower_is_better,
        drop=BreakOptions.drop if drop is None else drop,
        threshold=threshold,
    )
    groups = [one for one in whole.by_env().values() if one[0].nominal.conditions == results[0].conditions]
    if not groups:
        show_notes(whole.notes)
        return
    with lead, pinnable("breaks", verdict := views.verdict(groups[0])):
        headline(verdict.headline, f"{groups[0].rule} Click a point to watch its episode.")
    _show_test(groups[0])


def _show_test(stress: Stress) -> None:
    charts, player = st.columns([11, 9], gap="medium")
    playing = _playing(stress)
    marks = [(playing[1].rollout.id, playing[2])] if playing else []
    titles = [*(["Map"] if stress[0].grid else []), "Curves", "Breaking points", "Table"]
    with charts, tabs(titles, _TAB, of=_TEST) as title, errors_shown():
        if title == "Map":
            for place in range(len(stress.sweeps)):
                show_chart(views.map_chart(stress, place, marks), f"map-{place}", on_click=_play)
        elif title == "Curves":
            names = [axis.name for axis in stress.axes]
            name = (
                names[0]
                if len(names) == 1
                else select_box(
                    "Variation", [_EVERY, *names], "varied", of=_TEST, label_visibility="collapsed", width=260
                )
            )
            show_chart(
                views.curves_chart(stress, None if name == _EVERY else name, marks), "curves", on_click=_play
            )
        elif title == "Breaking points":
            show_table(views.breaking_table(stress), "breaking")
        else:
            show_grid(views.cell_table(stress), "cells")
            download_button("CSV", partial(csv_text, stress.to_frame()), "stress.csv")
    with player, errors_shown():
        if playing:
            show_player(views.cell_film(stress, *playing), "player", waiting="Running this episode…")
            with st.container(horizontal=True, gap="xsmall"):
                rollout = playing[1].rollout
                for pick in get_args(Pick):
                    st.button(
                        pick.title(), key=pick, on_click=_play, args=(rollout.id, rollout.seed_of(pick))
                    )
    show_notes(stress.notes[1:])


def _play(rollout_id: str, seed: int) -> None:
    choose(**{_CELL: rollout_id, _SEED: int(seed)})


def _playing(stress: Stress) -> Playing | None:
    """By default, the median episode at the first breaking point."""
    cells = {
        cell.rollout.id: (place, cell)
        for place, sweep in enumerate(stress.sweeps)
        for cell in (sweep.cell({}), *sweep.alone, *sweep.grid)
        if cell.score
    }
    if (usual := next(filter(None, (sweep.telling_cell() for sweep in stress.sweeps)), None)) is None:
        return None
    place, cell = cells[among(_CELL, cells, usual.rollout.id, of=_TEST)]
    return place, cell, among(_SEED, cell.rollout.seeds, cell.rollout.seed_of("median"), of=_CELL)


def _launch_form(results: Rollouts, policy: Rollout) -> None:
    by_id = {one.id: one for one in results}
    chosen = st.multiselect(
        "Policies", list(by_id), [policy.id], lambda one: by_id[one].name, key=f"stressed.{results[0].id}"
    )
    typed = st.text_area(
        "What to vary, one to a line",
        key="vary",
        height=68,
        placeholder="Empty for those that suit the env. Or: action_delay=0:8:5",
        help="NAME=LOW:HIGH:N, or NAME=A,B,C, or a name alone for its usual values. Two make a heat map.",
    )
    if (names := st.expander("Names that this env has", key="knobs", on_change="rerun")).open:
        with names, errors_shown():
            st.caption(
                "  \n".join(
                    f"**{plain(name)}**: {plain(text)}" for name, text in what_can_vary(policy).items()
                )
            )
    episodes = control(option_named(EpisodeOptions, "episodes"), "stress-episodes")
    options = {
        name: control(option_named(StressOptions, name), name) for name in ("derived", "one_at_a_time")
    }
    if st.button("Run the test", key="stress", type="primary", disabled=not chosen):
        with errors_shown(), st.spinner("Checking the variations…"):
            rollouts = Rollouts(tuple(one for one in results if one.id in chosen))
            job = stress_again(
                rollouts,
                [line for line in typed.splitlines() if line.strip()],
                StressOptions(**options),
                episodes,
            )
            let_results_arrive(job.id)
            choose(**{_TEST: job.id})
            st.rerun()
