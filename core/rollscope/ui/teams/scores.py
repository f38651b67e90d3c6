"""The Teams page's first view: trained teams against random and no-op teams."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.envs.teams.catalog import describe_success, describe_task
from rollscope.teams import views as exhibits
from rollscope.teams.lineups import lineup_named, lineup_notes
from rollscope.teams.results.scores import TeamScores
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.pins import show_verdict
from rollscope.ui.tables import show_table
from rollscope.ui.teams.selection import choice, chosen_seed, select, show_film, url_box
from rollscope.ui.text import errors_shown, plain, show_notes
from rollscope.wording import counted

_CHART = "team_returns"


def show_scores(scores: TeamScores, top: DeltaGenerator, *, arriving: bool) -> None:
    if click := take_click(_CHART):
        select(team=click[0], episode=click[1])
    task = choice("task", scores.tasks) or scores.tasks[0]
    lineups, env = scores._of(task), scores._env(task)
    names = [lineup.name for lineup in lineups if lineup.returns]
    with top:
        verdict = partial(exhibits.scores_verdict, scores, task)
        show_verdict(scores.headline(task), describe_task(env) if env else "", verdict if names else None)
        if len(scores.tasks) > 1:
            _task_pills(scores.tasks, task)
    notes = lineup_notes(lineups, scores._call["episodes"])
    if not names:
        show_notes(notes)
        return
    best = scores._best(task).name
    team = lineup_named(
        lineups, choice("team", names) or (best if best in names and not arriving else names[0])
    )
    seed = chosen_seed(team, arriving=arriving)
    others = [one.name for one in lineups if seed in one.returns and one is not team]
    beside = choice("beside", others)

    chart, film = st.columns([11, 9], gap="medium")
    with chart:
        playing = (team.name, seed)
        show_chart(
            scores.plot(task, marked=playing), _CHART, partial(exhibits.scores_chart, scores, task, playing)
        )
        table = scores.to_frame(task=task)[list(exhibits.SCORE_COLUMNS)]
        show_table(table, "team_table", partial(exhibits.scores_table, scores, task))
        played = f"Every team played the same {counted(scores._call['episodes'], 'episode')}."
        st.caption(f"{played} {describe_success(env) if env else ''}")
        show_notes(notes)

    def choose() -> None:
        url_box("Team", "team", names, team.name)
        url_box("Beside it, from the same start", "beside", others, beside, placeholder="No other team")

    with film, errors_shown():
        shown = [team.name, *filter(None, [beside])]
        view = partial(exhibits.team_film, scores, task, shown, seed)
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
