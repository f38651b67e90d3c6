"""Look at demonstrations, filter and compare them, and generate more."""

import streamlit as st

from rollscope.api.demo_generation import DEMOS_JOB
from rollscope.ui.demos import choices, views
from rollscope.ui.demos.generation_form import finished_here, generation_form, show_rate
from rollscope.ui.imitation import choose_view, show_learning
from rollscope.ui.jobs import job_panel
from rollscope.ui.text import errors_shown, headline, show_notes

lead = st.container()
if (generated := finished_here(job_panel(DEMOS_JOB, extra=show_rate))) is not None:
    choices.show_next(generated)

known = choices.known_sets()
with st.sidebar:
    path = choices.choose_set(known)
    learning = choose_view(path, choices.show_next)
    other_path = None if learning else choices.choose_other(known, path)

if learning:
    with errors_shown():
        show_learning(path, choices.opened(path).contents)
    st.stop()

with errors_shown():
    whole = choices.opened(path)
    other = choices.opened(other_path) if other_path else None
    with st.sidebar:
        whole = choices.with_named_env(whole)
        neighbour = other or choices.partner(whole)
        wanted = choices.filters(whole, neighbour)
    demos = whole.select(**wanted)
    sets = [demos, other] if other else [demos]
    with lead:
        headline(demos.headline(), " · ".join(demos.facts()))
    playing = views.watched(sets)
    charts, player = st.columns([11, 9], gap="medium")
    with charts:
        views.show_charts(sets)
        views.show_table(demos)
    with player:
        views.show_watched(*playing)
        beside = [f"The other set: {other.headline()}"] if other else []
        shared = [choices.overlap_of(demos, neighbour)[1]] if neighbour else []
        show_notes([*beside, *shared, *demos.notes])
    with st.sidebar:
        choices.save_form(demos)

with st.sidebar:
    generation_form()
