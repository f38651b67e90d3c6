"""Training on the set in view: a short form, and the live curves of what it started."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.demos.results import DemoSet
from rollscope.files import short_path
from rollscope.imitation.options import AirlOptions, CloneOptions, InputKind
from rollscope.imitation.views import live_chart
from rollscope.training.api import recent_trainings, start_training
from rollscope.training.results import Training
from rollscope.ui.charts import show_chart
from rollscope.ui.text import plain
from rollscope.ui.train.links import train_button
from rollscope.ui.train.runs import follow, show_runs

_LABELS = {"bc": "Clone", "airl": "AIRL"}


def follow_training_on(path: Path) -> list[Training]:
    """Show what is training on this set. Gives all that was launched on it, the newest first."""
    trainings = recent_trainings()
    follow(trainings, partial(_show_active, path))
    return _launched_on(path, trainings)


def _launched_on(path: Path, trainings: Sequence[Training]) -> list[Training]:
    return [one for one in trainings if short_path(path) in one.request.settings.get("demos", ())]


def _show_active(path: Path, trainings: Sequence[Training]) -> None:
    for training in _launched_on(path, trainings):
        if training.is_active:
            st.caption(plain(training.headline()))
            show_runs(training, with_logs=False)
            if curves := training[0].curves():
                show_chart(live_chart(curves), f"live.{training.id}", None, clickable=False)


def training_form(demos: DemoSet, path: Path, kind: InputKind) -> None:
    """`path` is where these demonstrations are, or will be written."""
    methods = ["bc"] if kind == "missions" else ["bc", "airl"]
    method: Any = st.segmented_control(
        "Method",
        methods,
        format_func=_LABELS.__getitem__,
        default="bc",
        required=True,
        key=f"learn.method.{kind}",
        width="stretch",
    )
    if not (env := demos.contents.env):
        st.caption("Name its env above first.")
    usual = (CloneOptions if method == "bc" else AirlOptions).DEFAULTS[kind]["steps"]
    label = "Gradient steps" if method == "bc" else "Env steps"
    options: dict[str, Any] = {
        "steps": st.number_input(label, 1, 10**9, usual, 500, key=f"learn.steps.{method}.{kind}")
    }
    if method == "airl":
        options["state_only"] = st.toggle("Reward of the state alone", key="learn.state_only")
    seed = st.number_input("Seed", 0, 10**9, 0, key="learn.seed")
    if st.button("Train", type="primary", width="stretch", disabled=not env, key="learn.train"):
        _write(demos, path)
        start_training(method, demos=path, env=env, seeds=[seed], **options)
        st.rerun()
    write = partial(_write, demos, path)
    train_button("Every setting", "learn.more", method, before=write, demos=short_path(path), env=env)


def _write(demos: DemoSet, path: Path) -> None:
    if not path.exists():
        demos.save(path)
