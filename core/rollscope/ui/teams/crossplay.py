"""The Teams page's second view: the cross-play matrix, and a mix beside its host's own team."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.teams import views as exhibits
from rollscope.teams.results.matrix import CrossPlay
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.pins import show_verdict
from rollscope.ui.tables import show_table
from rollscope.ui.teams.selection import choice, chosen_seed, select, show_film, url_box
from rollscope.ui.text import errors_shown, show_notes

_CHART = "crossplay_matrix"
_HOW_TO_READ = "Each row's team plays with one agent of the column's. On the diagonal it is unchanged."
_TERMS = (
    "Gain is the return above the better of a random and a no-op team. Beneath a mean is its 95% interval."
)


def show_crossplay(matrix: CrossPlay, top: DeltaGenerator, *, arriving: bool) -> None:
    if click := take_click(_CHART):
        select(team=click[0], guest=click[1])
    first = matrix.teams[:2] if arriving else matrix._worst_mix()
    host, guest = choice("team", matrix.teams) or first[0], choice("guest", matrix.teams) or first[1]
    with top:
        show_verdict(matrix.headline(), _HOW_TO_READ, partial(exhibits.matrix_verdict, matrix))

    chart, film = st.columns(2, gap="medium")
    with chart:
        playing = (host, guest)
        show_chart(matrix.plot(marked=playing), _CHART, partial(exhibits.matrix_chart, matrix, playing))
        if len(summary := matrix.to_frame("summary")):
            show_table(summary, "crossplay_table", partial(exhibits.matrix_table, matrix))
        st.caption(_TERMS)
        show_notes(matrix.notes)

    def choose() -> None:
        url_box("Host team", "team", matrix.teams, host)
        url_box("Guest: one agent from", "guest", matrix.teams, guest)

    if (mix := matrix._cell(host, guest)).returns:
        with film, errors_shown():
            seed = chosen_seed(mix, arriving=arriving)
            view = partial(exhibits.mix_film, matrix, host, guest, seed)
            show_film(matrix.watch(host, guest, episode=seed), mix, view, choose)
