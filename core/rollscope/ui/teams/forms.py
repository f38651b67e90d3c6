"""The Teams page's launches: the sidebar's forms, and what a page with nothing to show starts by itself."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from rollscope.files import short_path
from rollscope.formats.items import Item
from rollscope.teams.api.crossplay import start_crossplay
from rollscope.teams.api.evaluation import start_team_evaluation
from rollscope.teams.planning import best_of_each_run, source_of, task_of, team_names
from rollscope.ui.jobs import let_results_arrive
from rollscope.ui.library import library
from rollscope.ui.options import episode_inputs
from rollscope.ui.teams.selection import select
from rollscope.ui.text import errors_shown
from rollscope.wording import counted
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job

_TEAMS_MIXED_AT_FIRST = 4


def library_teams() -> dict[str, list[Item]]:
    """By task, the one with the most teams first."""
    tasks: dict[str, list[Item]] = {}
    for item in best_of_each_run(library("checkpoint")):
        tasks.setdefault(task_of(item), []).append(item)
    return dict(sorted(tasks.items(), key=lambda pair: -len(pair[1])))


def evaluation_form(teams: dict[str, list[Item]]) -> None:
    st.subheader("Evaluate", anchor=False)
    choices = {
        label: own for task, items in teams.items() for label, own in _by_group(items, f" on {task}").items()
    }
    # A wrapping box shrinks when it loses focus, which moves the button from under a click.
    labels = st.multiselect("Teams", list(choices), key="teams", placeholder="All in the Library", wrap=False)
    options = episode_inputs("team_")
    if st.button("Evaluate", type="primary", icon=":material/groups:", width="stretch", key="evaluate"):
        _launch(
            start_team_evaluation, [item for label in labels or choices for item in choices[label]], options
        )


def crossplay_form(teams: dict[str, list[Item]]) -> None:
    st.subheader("Mix", anchor=False)
    task = st.selectbox(
        "Task", [task for task, items in teams.items() if len(items) > 1] or list(teams), key="mixed"
    )
    items = teams[task]
    choices = _by_group(items, "") | {
        name: [item] for item, (_, name) in zip(items, team_names(items), strict=True)
    }
    hint = "All of them" if len(items) <= _TEAMS_MIXED_AT_FIRST else f"The first {_TEAMS_MIXED_AT_FIRST}"
    labels = st.multiselect("Teams", list(choices), key=f"mixed.{task}", placeholder=hint, wrap=False)
    options = episode_inputs("team_")
    if st.button("Mix", type="primary", icon=":material/shuffle:", width="stretch", key="mix"):
        chosen = [item for label in labels for item in choices[label]]
        _launch(start_crossplay, chosen or items[:_TEAMS_MIXED_AT_FIRST], options)


def evaluate_unasked(teams: dict[str, list[Item]]) -> None:
    if teams and _is_first_try("evaluation"):
        _launch(start_team_evaluation, [item for items in teams.values() for item in items], {})


def mix_unasked(teams: dict[str, list[Item]]) -> None:
    most = next(iter(teams.values()), [])
    if len(most) > 1 and _is_first_try("crossplay"):
        _launch(start_crossplay, most[:_TEAMS_MIXED_AT_FIRST], {})


def offer_new_teams(teams: dict[str, list[Item]], jobs: Sequence[JobRecord]) -> None:
    """Teams that have been trained, or added to the Library, since these jobs."""
    known = {entry.get("path") for job in jobs for entry in job.request["lineups"]}
    new = [item for items in teams.values() for item in items if short_path(item.path) not in known]
    if new and st.button(
        f"Evaluate {counted(len(new), 'new team')}", icon=":material/groups:", key="new_teams"
    ):
        _launch(start_team_evaluation, new, {})


def _by_group(items: Sequence[Item], where: str) -> dict[str, list[Item]]:
    """One task's teams, with the seeds of each experiment together."""
    groups: dict[str, list[Item]] = {}
    for item, (group, _) in zip(items, team_names(items), strict=True):
        groups.setdefault(group, []).append(item)
    return {f"{group}{where} · {counted(len(own), 'seed')}": own for group, own in groups.items()}


def _is_first_try(what: str) -> bool:
    """A launch that was refused is not tried again at every redraw."""
    first = f"teams.tried.{what}" not in st.session_state
    st.session_state[f"teams.tried.{what}"] = True
    return first


def _launch(start: Callable[..., Job[Any]], items: Sequence[Item], options: dict[str, Any]) -> None:
    with errors_shown():
        with st.spinner("Checking the teams…"):
            job = start(*map(source_of, items), **options)
            let_results_arrive(job.id)
        select(job=job.id)
        st.rerun()
