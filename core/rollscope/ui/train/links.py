"""How other pages lead to the Train page."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from rollscope.training.options import TrainingRequest
from rollscope.ui.access import can_launch
from rollscope.ui.selection import go_to

FILLED = "train.filled"
"""The request that the form starts from, and a count that gives its widgets new keys."""


def fill_form(request: TrainingRequest) -> None:
    st.session_state[FILLED] = (request, st.session_state.get(FILLED, (None, 0))[1] + 1)


def train_button(
    label: str, key: str, method: str, *, before: Callable[[], None] | None = None, **settings: Any
) -> None:
    """Opens the Train page with its form filled in."""
    if can_launch() and st.button(label, icon=":material/fitness_center:", key=key):
        if before is not None:
            before()
        fill_form(TrainingRequest.checked(method, settings))
        go_to("train")
