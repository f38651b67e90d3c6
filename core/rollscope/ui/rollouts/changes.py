"""The What changed view: two policies start by start and state by state, and the skills along a run."""

from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.comparisons import api, views
from rollscope.comparisons.options import SETTLING_CAP, CheckOptions, PartingOptions, PrecisionOptions
from rollscope.comparisons.results import Diff, Skills
from rollscope.rollout_options import ComputeOptions
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.ui.access import advice, can_launch
from rollscope.ui.jobs import job_panel
from rollscope.ui.pickers import select_box, tabs
from rollscope.ui.rollouts.playing import RESULTS, Watching, play, show_film
from rollscope.ui.rollouts.race import race_button, scoring_of
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import show_chart, show_player, show_verdict
from rollscope.ui.text import errors_shown, errors_toasted, headline, plain, show_notes

_PAIR = (*RESULTS, "a", "b")
_STATES = PartingOptions().states
_COLUMNS = (2, 3)


def show(results: Rollouts, current: Watching) -> None:
    if len(results) < 2:
        st.info(f"A change takes two policies. {advice('Roll out a run, or two checkpoints.')}")
        return
    lead, runs = st.container(), api.runs_in(results)
    run = runs.get(current.policy.record.run or "") or next(iter(runs.values()), None)
    with (
        tabs(["Two policies", *(["Along a run"] if run else [])], "change", of=RESULTS) as title,
        errors_shown(),
    ):
        if run and title == "Along a run":
            _show_run(lead, runs, run, current)
        else:
            # By their place in training: a pair that was picked for its scores would flatter the difference.
            usual = (
                (run[(len(run) - 1) // 2], run[-1]) if run and len(results) > 2 else (results[0], results[1])
            )
            _show_pair(lead, results, *usual)


def _show_pair(lead: DeltaGenerator, results: Rollouts, usual_a: Rollout, usual_b: Rollout) -> None:
    by_id = {one.id: one for one in results}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        a, b = (
            by_id[
                select_box(label, by_id, name, usual.id, of=RESULTS, format_func=lambda key: by_id[key].name)
            ]
            for label, name, usual in (("From A", "a", usual_a), ("To B", "b", usual_b))
        )
        pair = Diff(a, b)
        if can_launch() and a is not b and not results.looks and all(map(api.can_run_more, (a, b))):
            about = f"Add episodes until one is ahead beyond noise, up to {SETTLING_CAP:,} each."
            st.button("Run until settled", key="settle", help=about, on_click=_settle, args=(pair,))
        race_button(results)
    if a is b:
        st.info("Choose two different policies.")
        return
    with lead:
        show_verdict(views.change_verdict(pair), f"{pair.headline('starts')} Click a dot to watch both.")
    pair = replace(pair, partings=api.stored_partings(pair, _STATES))
    states = pair.partings.states if pair.partings else ()
    start = among("start", pair.pairs, None, of=_PAIR)
    state = among("state", range(len(states)), 0, of=_PAIR) if states and start is None else None
    seed = pair.by_change[0] if start is None else start
    chart, player = st.columns(_COLUMNS, gap="medium")
    with chart:
        playing = seed if state is None else states[state].seed
        show_chart(
            views.starts_chart(pair, playing),
            "starts",
            on_click=lambda _id, seed: choose(start=seed, state=None),
        )
        _show_states(pair, state)
        show_notes(pair.notes)
    with player, errors_shown():
        film = views.start_film(pair, seed) if state is None else views.parting_film(pair, state)
        st.caption(plain(film.headline))
        show_player(film, "player")


def _show_states(pair: Diff, playing: int | None) -> None:
    if pair.partings is not None and not pair.partings.problem:
        st.markdown(plain(pair.headline("states")))
        with st.container(horizontal=True, gap="xsmall"):
            for place, one in enumerate(pair.partings.states):
                st.button(
                    f"Seed {one.seed}, step {one.step:,}",
                    key=f"state.{place}",
                    type="primary" if place == playing else "secondary",
                    on_click=partial(choose, state=place, start=None),
                )
    elif not any(job.state == "running" for job in job_panel(api.PARTING_JOB)) and can_launch():
        st.button("Find where their actions part", key="part", on_click=_find_states, args=(pair,))


def _find_states(pair: Diff) -> None:
    with errors_toasted():
        api.start_partings(pair, _STATES, ComputeOptions(), {})


def _settle(pair: Diff) -> None:
    records, scoring = [pair.a.record, pair.b.record], scoring_of(pair.metric)
    with errors_toasted():
        job = api.start_settling_pair(
            records, SETTLING_CAP, PrecisionOptions(), CheckOptions(), scoring, ComputeOptions(), {}
        )
        choose(job=job.id, **pair.metric.choice)


def _show_run(lead: DeltaGenerator, runs: dict[str, Rollouts], usual: Rollouts, current: Watching) -> None:
    skills = Skills(usual)
    if len(runs) > 1:
        names = {run: Skills(own).run for run, own in runs.items()}
        chosen = select_box(
            "Run",
            names,
            "run",
            usual[0].record.run or "",
            of=RESULTS,
            format_func=names.__getitem__,
            width=360,
        )
        skills = Skills(runs[chosen])
    with lead:
        headline(skills.headline(), "Click a square to watch that start, beside the checkpoint before.")
    run, turns = skills.checkpoints, skills.turns
    ids = [one.id for one in run]
    opening = (
        ([turns[0].before, turns[0].after], turns[0].seeds[0])
        if turns
        else ([run[0], run[-1]], skills.seeds[0])
    )
    current = replace(current, is_chosen=current.is_chosen and current.rollouts[0].id in ids).or_else(
        *opening
    )

    def play_cell(rollout_id: str, seed: int) -> None:
        """Beside the checkpoint before it."""
        place = ids.index(rollout_id)
        play(ids[max(0, place - 1) : place + 1], seed)

    chart, player = st.columns(_COLUMNS, gap="medium")
    with chart:
        show_chart(views.skills_chart(skills, current.marks), "skills", on_click=play_cell)
    with player:
        show_film(current)
    for place, turn in enumerate(turns):
        st.button(
            plain(f"{'Appeared' if turn.is_gain else 'Lost'}: {turn.phrase}"),
            key=f"turn.{place}",
            icon=":material/play_circle:",
            type="tertiary",
            on_click=play,
            args=([turn.before.id, turn.after.id], turn.seeds[0]),
        )
