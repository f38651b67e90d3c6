"""Launch any method, and follow its runs."""

import streamlit as st

from rollscope.training.api import EXAMPLE, load_training, recent_trainings
from rollscope.ui.access import can_launch
from rollscope.ui.selection import choose
from rollscope.ui.train import views
from rollscope.ui.train.form import training_form
from rollscope.ui.train.runs import follow

own, example = recent_trainings(), load_training(EXAMPLE)
follow(own, lambda now: views.show_training([*now, example]))

with st.sidebar:
    if own:
        views.training_picker([*own, example])
    if can_launch() and (launched := training_form(example.request)):
        choose(training=launched)
        st.rerun()
