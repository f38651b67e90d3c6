"""Look at demonstrations, filter and compare them, and generate more."""

import streamlit as st

from rollscope.demos.api import DEMOS_JOB
from rollscope.demos.views import Selection, verdict
from rollscope.ui.access import can_launch
from rollscope.ui.demos import choices, views
from rollscope.ui.demos.generation_form import finished_here, generation_form, show_rate
from rollscope.ui.demos.learning import choose_view, show_learning
from rollscope.ui.jobs import job_panel
from rollscope.ui.selection import choose
from rollscope.ui.showing import show_verdict
from rollscope.ui.text import errors_shown, show_notes

lead = st.container()
generated = finished_here(job_panel(DEMOS_JOB, extra=show_rate))
known = choices.known_sets()
if generated is not None:
    choose(set=next((label for label, path in known.items() if path == generated), None))
with st.sidebar:
    path = choices.choose_set(known)
    learning = choose_view()
    other_path = None if learning else choices.choose_other(known, path)

with errors_shown():
    whole = choices.opened(path)
    other = choices.opened(other_path) if other_path else None
    with st.sidebar:
        whole = choices.with_named_env(whole)
        neighbour = other or choices.partner(whole)
        wanted = choices.filters(whole, neighbour)
    shown = choices.selection(whole, wanted)
    if learning:
        show_learning(shown.demos, whole, lead.empty())
        st.stop()
    demos = shown.demos
    with lead:
        show_verdict(verdict(shown), " · ".join(demos.facts()))
    playing = views.watched([shown, Selection(demos=other)] if other else [shown])
    charts, player = st.columns([11, 9], gap="medium")
    with charts:
        views.show_charts(shown, other)
        views.show_table(shown)
    with player:
        views.show_watched(*playing)
        beside = [f"The other set: {other.headline()}"] if other else []
        shared = [choices.overlap_of(demos, neighbour)[1]] if neighbour else []
        show_notes([*beside, *shared, *demos.notes])
    with st.sidebar:
        choices.save_form(demos)

if can_launch() and not learning:
    with st.sidebar:
        generation_form()
