"""A race on the Rollouts page, and the button that starts one."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.comparisons import views
from rollscope.comparisons.api import RACE_JOB, can_run_more, race_records
from rollscope.comparisons.options import RaceOptions
from rollscope.rollout_options import ComputeOptions
from rollscope.rollouts.options import MetricOptions
from rollscope.rollouts.results import Metric, Rollouts
from rollscope.ui.access import can_launch
from rollscope.ui.jobs import show_why_incomplete
from rollscope.ui.pickers import tabs
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import show_chart, show_grid, show_player, show_verdict
from rollscope.ui.text import errors_shown, errors_toasted, headline, show_notes
from rollscope.workspace.job_store import JobRecord

RACE_HELP = "Race them on shared starts, stop clear losers early, and score the winner on fresh seeds."
_MOST_NOTES = 8


def scoring_of(metric: Metric) -> MetricOptions:
    return MetricOptions(metric=metric.name, lower_is_better=metric.lower_is_better)


def race_button(results: Rollouts) -> None:
    if can_launch() and all(map(can_run_more, results)):
        st.button(
            f"Find the best of {len(results)}", key="race", help=RACE_HELP, on_click=_start, args=(results,)
        )


def _start(results: Rollouts) -> None:
    records = [one.record for one in results]
    with errors_toasted():
        job = race_records(records, RaceOptions().episodes, scoring_of(results.metric), ComputeOptions(), {})
        choose(job=job.id)


def show_race(job: JobRecord, top: DeltaGenerator) -> None:
    race = RACE_JOB.read(job)
    places = {one.id: place for place, one in enumerate(race.entrants) if one.seed is not None}
    with top:
        if places:
            show_verdict(
                views.race_verdict(race), f"{race.summary_line()} Click a dot to watch that checkpoint."
            )
        else:
            headline(race.headline())
        show_why_incomplete(job)
    if places:
        playing = places[among("entrant", places, next(iter(places)), of="job")]
        chart, player = st.columns([11, 9], gap="medium")
        with chart, tabs(["Race", "Table"], "view", of="job") as title:
            if title == "Table":
                show_grid(views.race_table(race), "entrants")
            else:
                show_chart(
                    views.race_chart(race, playing),
                    "course",
                    on_click=lambda name, _seed: choose(entrant=name),
                )
        with player, errors_shown():
            show_player(views.race_film(race, playing), "player")
    show_notes(race.notes[:_MOST_NOTES])
