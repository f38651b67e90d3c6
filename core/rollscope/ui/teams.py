"""The Teams page: its launches, the scores and the cross-play matrix."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.rollouts.results import Pick
from rollscope.teams import views
from rollscope.teams.api import FoundTeam, start_crossplay, start_team_evaluation, team_paths
from rollscope.teams.results import CrossPlay, Lineup, TeamScores
from rollscope.ui.jobs import let_results_arrive
from rollscope.ui.options import episode_inputs
from rollscope.ui.pickers import pills, select_box
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import (
    download_buttons,
    frame_of,
    show_chart,
    show_player,
    show_table,
    show_verdict,
)
from rollscope.ui.text import errors_shown, headline, show_notes
from rollscope.views.view import View
from rollscope.wording import counted
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job

Teams = dict[str, list[FoundTeam]]
_TEAMS_MIXED_AT_FIRST = 4
_RETURNS = "team_returns"
_MATRIX = "crossplay_matrix"
_HOW_TO_READ = "Each row's team plays with one agent of the column's. On the diagonal it is unchanged."
_TERMS = "Gain is the return above the better of a random and a no-op team. Point at a cell for its interval."


def chosen_seed(lineup: Lineup, *, arriving: bool) -> int:
    """By default the median episode's; but that changes while results arrive, and the film should not."""
    usual = min(lineup.returns) if arriving else lineup.seed_of("median")
    return among("episode", lineup.returns, usual, of=("team", "guest"))


def show_film(view: View, first: Lineup, fill: Callable[[], None]) -> None:
    """The player, and above it the ways to another episode. `fill` draws the Teams popover."""
    st.html("<style>.st-key-team_player { --rollscope-stage: clamp(240px, 100vh - 480px, 536px); }</style>")
    buttons = st.container(horizontal=True, gap="xsmall", vertical_alignment="center")
    tracks = show_player(view, "team_player", downloads=False)
    with buttons:
        for pick in get_args(Pick):
            st.button(pick.title(), key=pick, on_click=choose, kwargs={"episode": first.seed_of(pick)})
        with st.popover("Teams", key="choose"):
            fill()
        with st.popover("Save", key="save"):
            download_buttons(tracks, "team_player")


def evaluation_form(teams: Teams) -> None:
    st.subheader("Evaluate", anchor=False)
    choices = {
        label: own for task, found in teams.items() for label, own in _by_group(found, f" on {task}").items()
    }
    # A wrapping box shrinks when it loses focus, which moves the button from under a click.
    labels = st.multiselect(
        "Teams",
        list(choices),
        key="teams",
        placeholder="All in the Library",
        wrap=False,
        persist_state="session",
    )
    options = episode_inputs("team_")
    if st.button("Evaluate", type="primary", icon=":material/groups:", width="stretch", key="evaluate"):
        chosen = [team for label in labels or choices for team in choices[label]]
        _launch(start_team_evaluation, chosen, options)


def crossplay_form(teams: Teams) -> None:
    st.subheader("Mix", anchor=False)
    mixable = [task for task, found in teams.items() if len(found) > 1]
    task = st.selectbox("Task", mixable or list(teams), key="mixed", persist_state="session")
    found = teams[task]
    choices = _by_group(found, "") | {team.name: [team] for team in found}
    hint = "All of them" if len(found) <= _TEAMS_MIXED_AT_FIRST else f"The first {_TEAMS_MIXED_AT_FIRST}"
    labels = st.multiselect(
        "Teams", list(choices), key=f"mixed.{task}", placeholder=hint, wrap=False, persist_state="session"
    )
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
    label = f"Evaluate {counted(len(new), 'new team')}"
    if new and st.button(label, icon=":material/groups:", key="new_teams"):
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
        choose(job=job.id)
        st.rerun()


def show_scores(scores: TeamScores, top: DeltaGenerator, *, arriving: bool) -> None:
    task = among("task", scores.tasks, scores.tasks[0], of="job")
    lineups = scores.lineups_of(task)
    names = [lineup.name for lineup in lineups if lineup.returns]
    with top:
        if names:
            show_verdict(views.scores_verdict(scores, task), views.task_description(scores, task))
        else:
            headline(scores.headline(task), views.task_description(scores, task))
        if len(scores.tasks) > 1:
            pills("Task", scores.tasks, "task", of="job")
    notes = scores.notes_on(lineups)
    if not names:
        show_notes(notes)
        return
    best = scores.best_team(task).name
    usual = best if best in names and not arriving else names[0]
    team = scores.team(among("team", names, usual, of="task"), task)
    seed = chosen_seed(team, arriving=arriving)
    others = [one.name for one in lineups if seed in one.returns and one is not team]
    beside = among("beside", others, None, of="task")

    chart, film = st.columns([11, 9], gap="medium")
    with chart:
        returns = views.scores_chart(scores, task, (team.name, seed))
        show_chart(returns, _RETURNS, on_click=lambda team, seed, *_: choose(team=team, episode=seed))
        show_table(views.scores_table(scores, task), "team_table")
        st.caption(views.scores_caption(scores, task))
        show_notes(notes)

    def fill() -> None:
        select_box("Team", names, "team", usual, of="task")
        select_box(
            "Beside it, from the same start", others, "beside", None, of="task", placeholder="No other team"
        )

    with film, errors_shown():
        shown = [team.name, *filter(None, [beside])]
        show_film(views.team_film(scores, task, shown, seed), team, fill)


def show_crossplay(matrix: CrossPlay, top: DeltaGenerator, *, arriving: bool) -> None:
    first = matrix.teams[:2] if arriving else matrix.worst_mix()
    host = among("team", matrix.teams, first[0], of="job")
    guest = among("guest", matrix.teams, first[1], of="job")
    with top:
        show_verdict(views.matrix_verdict(matrix), _HOW_TO_READ)

    chart, film = st.columns(2, gap="medium")
    with chart:
        cells = views.matrix_chart(matrix, (host, guest))
        show_chart(cells, _MATRIX, on_click=lambda team, guest, *_: choose(team=team, guest=guest))
        if len(frame_of(summary := views.matrix_table(matrix))):
            show_table(summary, "crossplay_table")
        st.caption(_TERMS)
        show_notes(matrix.notes)

    def fill() -> None:
        select_box("Host team", matrix.teams, "team", first[0], of="job")
        select_box("Guest: one agent from", matrix.teams, "guest", first[1], of="job")

    if (mix := matrix.cell(host, guest)).returns:
        with film, errors_shown():
            seed = chosen_seed(mix, arriving=arriving)
            show_film(views.mix_film(matrix, host, guest, seed), mix, fill)
