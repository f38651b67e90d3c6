"""The Teams page's launches: the sidebar's forms, and what a page with nothing to show starts by itself."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from rollscope.teams.api import FoundTeam, start_crossplay, start_team_evaluation, team_paths
from rollscope.ui.jobs import let_results_arrive
from rollscope.ui.options import episode_inputs
from rollscope.ui.teams.selection import select
from rollscope.ui.text import errors_shown
from rollscope.wording import counted
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job

Teams = dict[str, list[FoundTeam]]
_TEAMS_MIXED_AT_FIRST = 4


def evaluation_form(teams: Teams) -> None:
    st.subheader("Evaluate", anchor=False)
    choices = {
        label: own for task, found in teams.items() for label, own in _by_group(found, f" on {task}").items()
    }
    # A wrapping box shrinks when it loses focus, which moves the button from under a click.
    labels = st.multiselect("Teams", list(choices), key="teams", placeholder="All in the Library", wrap=False)
    options = episode_inputs("team_")
    if st.button("Evaluate", type="primary", icon=":material/groups:", width="stretch", key="evaluate"):
        _launch(
            start_team_evaluation, [team for label in labels or choices for team in choices[label]], options
        )


def crossplay_form(teams: Teams) -> None:
    st.subheader("Mix", anchor=False)
    task = st.selectbox(
        "Task", [task for task, found in teams.items() if len(found) > 1] or list(teams), key="mixed"
    )
    found = teams[task]
    choices = _by_group(found, "") | {team.name: [team] for team in found}
    hint = "All of them" if len(found) <= _TEAMS_MIXED_AT_FIRST else f"The first {_TEAMS_MIXED_AT_FIRST}"
    labels = st.multiselect("Teams", list(choices), key=f"mixed.{task}", placeholder=hint, wrap=False)
    options = episode_inputs("team_")
    if st.button("Mix", type="primary", icon=":material/shuffle:", width="stretch", key="mix"):
        chosen = [team for label in labels for team in choices[label]]
        _launch(start_crossplay, chosen or found[:_TEAMS_MIXED_AT_FIRST], options)


def evaluate_on_first_visit(teams: Teams) -> None:
    if teams and _is_first_try("evaluation"):
        _launch(start_team_evaluation, [team for found in teams.values() for team in found], {})


def mix_on_first_visit(teams: Teams) -> None:
    most = next(iter(teams.values()), [])
    if len(most) > 1 and _is_first_try("crossplay"):
        _launch(start_crossplay, most[:_TEAMS_MIXED_AT_FIRST], {})


def offer_new_teams(teams: Teams, jobs: Sequence[JobRecord]) -> None:
    """Teams that have been trained, or added to the Library, since these jobs."""
    known = {path for job in jobs for path in team_paths(job)}
    new = [team for found in teams.values() for team in found if team.path not in known]
    if new and st.button(
        f"Evaluate {counted(len(new), 'new team')}", icon=":material/groups:", key="new_teams"
    ):
        _launch(start_team_evaluation, new, {})


def _by_group(found: Sequence[FoundTeam], where: str) -> Teams:
    """One task's teams, with the seeds of each experiment together."""
    groups: Teams = {}
    for team in found:
        groups.setdefault(team.group, []).append(team)
    return {f"{group}{where} · {counted(len(own), 'seed')}": own for group, own in groups.items()}


def _is_first_try(what: str) -> bool:
    """A launch that was refused is not tried again at every redraw."""
    first = f"teams.tried.{what}" not in st.session_state
    st.session_state[f"teams.tried.{what}"] = True
    return first


def _launch(start: Callable[..., Job[Any]], found: Sequence[FoundTeam], options: dict[str, Any]) -> None:
    with errors_shown():
        with st.spinner("Checking the teams…"):
            job = start(*(team.source for team in found), **options)
            let_results_arrive(job.id)
        select(job=job.id)
        st.rerun()
