"""The Teams page's two views: teams against the baselines, and the cross-play matrix."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.teams import views
from rollscope.teams.results import CrossPlay, TeamScores
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.pins import show_verdict
from rollscope.ui.tables import show_table
from rollscope.ui.teams.selection import choice, chosen_seed, select, show_film, url_box
from rollscope.ui.text import errors_shown, plain, show_notes

_RETURNS = "team_returns"
_MATRIX = "crossplay_matrix"
_HOW_TO_READ = "Each row's team plays with one agent of the column's. On the diagonal it is unchanged."
_TERMS = (
    "Gain is the return above the better of a random and a no-op team. Beneath a mean is its 95% interval."
)


def show_scores(scores: TeamScores, top: DeltaGenerator, *, arriving: bool) -> None:
    if click := take_click(_RETURNS):
        select(team=click[0], episode=click[1])
    task = choice("task", scores.tasks) or scores.tasks[0]
    lineups = scores.lineups_of(task)
    names = [lineup.name for lineup in lineups if lineup.returns]
    with top:
        verdict = partial(views.scores_verdict, scores, task)
        show_verdict(scores.headline(task), views.task_description(scores, task), verdict if names else None)
        if len(scores.tasks) > 1:
            _task_pills(scores.tasks, task)
    notes = scores.notes_on(lineups)
    if not names:
        show_notes(notes)
        return
    best = scores.best_team(task).name
    team = scores.team(choice("team", names) or (best if best in names and not arriving else names[0]), task)
    seed = chosen_seed(team, arriving=arriving)
    others = [one.name for one in lineups if seed in one.returns and one is not team]
    beside = choice("beside", others)

    chart, film = st.columns([11, 9], gap="medium")
    with chart:
        playing = (team.name, seed)
        show_chart(
            scores.plot(task, marked=playing), _RETURNS, partial(views.scores_chart, scores, task, playing)
        )
        table = scores.to_frame(task=task)[list(views.SCORE_COLUMNS)]
        show_table(table, "team_table", partial(views.scores_table, scores, task))
        st.caption(views.scores_caption(scores, task))
        show_notes(notes)

    def choose() -> None:
        url_box("Team", "team", names, team.name)
        url_box("Beside it, from the same start", "beside", others, beside, placeholder="No other team")

    with film, errors_shown():
        shown = [team.name, *filter(None, [beside])]
        view = partial(views.team_film, scores, task, shown, seed)
        show_film(scores.watch(*shown, task=task, episode=seed), team, view, choose)


def _task_pills(tasks: list[str], current: str) -> None:
    key = f"teams.task.{current}"
    st.container(key="choose_task").pills(
        "Task",
        tasks,
        default=current,
        required=True,
        format_func=plain,
        key=key,
        label_visibility="collapsed",
        on_change=lambda: select(task=st.session_state[key]),
    )


def show_crossplay(matrix: CrossPlay, top: DeltaGenerator, *, arriving: bool) -> None:
    if click := take_click(_MATRIX):
        select(team=click[0], guest=click[1])
    first = matrix.teams[:2] if arriving else matrix.worst_mix()
    host, guest = choice("team", matrix.teams) or first[0], choice("guest", matrix.teams) or first[1]
    with top:
        show_verdict(matrix.headline(), _HOW_TO_READ, partial(views.matrix_verdict, matrix))

    chart, film = st.columns(2, gap="medium")
    with chart:
        playing = (host, guest)
        show_chart(matrix.plot(marked=playing), _MATRIX, partial(views.matrix_chart, matrix, playing))
        if len(summary := matrix.to_frame("summary")):
            show_table(summary, "crossplay_table", partial(views.matrix_table, matrix))
        st.caption(_TERMS)
        show_notes(matrix.notes)

    def choose() -> None:
        url_box("Host team", "team", matrix.teams, host)
        url_box("Guest: one agent from", "guest", matrix.teams, guest)

    if (mix := matrix.cell(host, guest)).returns:
        with film, errors_shown():
            seed = chosen_seed(mix, arriving=arriving)
            view = partial(views.mix_film, matrix, host, guest, seed)
            show_film(matrix.watch(host, guest, episode=seed), mix, view, choose)
