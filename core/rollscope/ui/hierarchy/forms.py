"""The Hierarchy page's sidebar forms: compose, and compare transfer methods."""

from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.hierarchy.api import (
    body_names,
    default_maze,
    level_choices,
    start_sweep,
    start_transfer_comparison,
    task_names,
)
from rollscope.hierarchy.options import SweepOptions
from rollscope.ui.library import library
from rollscope.ui.options import control, episode_inputs, option_named
from rollscope.ui.selection import show_folded, tied
from rollscope.ui.text import errors_shown

_OWN_TASK = "Each high level's own"


def compose_form() -> str | None:
    """Returns the id of the job that was launched in this run, if one was."""
    st.subheader("Compose", anchor=False)
    lows, highs = _pick_levels("low"), _pick_levels("high")
    options = episode_inputs("sweep_")
    with st.expander("More options"):
        task = st.selectbox("Task", [_OWN_TASK, *task_names()], key="sweep_task")
        task_options: dict[str, Any] = {}
        if task == "maze":
            layout = st.text_area(
                "Maze", default_maze(), key="maze", help="\\# is a wall, . is free, S the start, G the goal."
            )
            task_options |= {} if layout.split() == default_maze().split() else {"layout": layout}
        if task in ("maze", "waypoints"):
            task_options["sample_goals"] = st.toggle(
                "Sampled goals", task == "waypoints", key=f"sampled.{task}"
            )
        k = control(option_named(SweepOptions, "k"), tied("k", (lows, highs), None))
        everyone = st.toggle(
            "Pair all against all", key="pair_all", help="Otherwise runs pair by training seed."
        )
    changed = {f"Task {task}": task != _OWN_TASK, f"k = {k}": k is not None, "All against all": everyone}
    show_folded(text for text, is_changed in changed.items() if is_changed)
    if st.button("Compose", type="primary", icon=":material/account_tree:", width="stretch", key="compose"):
        with errors_shown(), st.spinner("Checking the levels…"):
            return start_sweep(
                lows,
                highs,
                task=None if task == _OWN_TASK else task,
                task_options=task_options,
                k=k,
                pairing="all" if everyone else "seed",
                diagnose=True,
                **options,
            ).id
    return None


def transfer_form() -> str | None:
    st.subheader("Compare", anchor=False)
    st.caption("Zero-shot, each repair and training from scratch, from the runs in your Library.")
    body = st.selectbox("New body", body_names(), index=1, key="transfer_body")
    task = st.selectbox("Task", task_names(), key="transfer_task")
    options = episode_inputs("sweep_")
    if st.button("Compare", type="primary", icon=":material/compare_arrows:", width="stretch", key="compare"):
        with errors_shown(), st.spinner("Checking the levels…"):
            folders = dict.fromkeys(Path(item.run) for item in library("low", "high", "flat") if item.run)
            return start_transfer_comparison(list(folders), body=body, task=task, diagnose=True, **options).id
    return None


def _pick_levels(role: str) -> list[Path]:
    choices = _choices(tuple(dict.fromkeys(item.run for item in library(role) if item.run)))
    hint = "Each high level's own" if role == "low" else "Choose one or more"
    # A wrapping box shrinks when it loses focus, which moves the button from under a click.
    labels = st.multiselect(
        f"{role.title()} levels", list(choices), key=f"{role}_levels", placeholder=hint, wrap=False
    )
    return [path for label in labels for path in choices.get(label, ())]


@st.cache_data(show_spinner=False, max_entries=8, ttl=20)
def _choices(folders: tuple[str, ...]) -> dict[str, list[Path]]:
    return level_choices(folders)
