"""The Demos page's Learn view: train on the set in view, watch the curves, and try what was learned."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.api.exhibits import imitation as exhibits
from rollscope.api.imitation_trials import (
    LEARNER,
    PAGE_EPISODES,
    RECORDED,
    TRIAL_JOB,
    Trial,
    TrialOptions,
)
from rollscope.api.imitators import Imitator, imitators_among, latest_trial, start_trial, trial_of
from rollscope.api.rollouts import RolloutJob
from rollscope.api.training.results import TrainingRun
from rollscope.errors import MissingExtraError
from rollscope.files import DEMO_FOLDER
from rollscope.formats.demonstrations.recording import Demonstrations
from rollscope.imitation.options import Sight
from rollscope.ui.access import can_launch
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.demos.training_form import follow_training_on, training_form
from rollscope.ui.jobs import job_panel
from rollscope.ui.library import library, rescan
from rollscope.ui.pins import show_verdict
from rollscope.ui.player import show_player
from rollscope.ui.read_only import advice
from rollscope.ui.text import errors_shown, headline, plain, show_error, show_notes

_SIGHTS: dict[str, Sight] = {"grids": "missions", "frames": "frames", "vectors": "vectors"}
_DEMO_SET = DEMO_FOLDER / "imitation" / "BabyAI-GoToLocal-v0_agent.pkl"
_LAST_VIEW = "learn.view"
_RUN, _CHART, _SEEN, _WATCHED = "learn.run", "learn.returns", "learn.seen", "learn.watched"


def choose_view(path: Path, show_next: Callable[[Path], None]) -> bool:
    """True for Learn. The demo's first set has no run, so from there it opens on one that has."""
    view = st.segmented_control(
        "View",
        ["Inspect", "Learn"],
        default="Inspect",
        required=True,
        key="view",
        bind="query-params",
        width="stretch",
    )
    is_new = view != st.session_state.get(_LAST_VIEW)
    st.session_state[_LAST_VIEW] = view
    if view == "Learn" and is_new and path.parent == DEMO_FOLDER / "demos":
        for item in library("demonstrations"):
            if Path(item.path) == _DEMO_SET:
                show_next(_DEMO_SET)
    return view == "Learn"


def show_learning(path: Path, found: Demonstrations) -> None:
    if found.kind not in _SIGHTS or not found.has_actions:
        lacking = "actions" if found.kind in _SIGHTS else "vectors, Atari frames or BabyAI views"
        headline(f"Nothing can be learned from this set: it holds no {lacking}.", "Choose another set.")
        return
    lead = st.empty()
    launched = [run for training in follow_training_on(path) for run in training]
    _notice_new_runs(launched)
    if launched and launched[0].error:
        show_error(f"Training failed. {launched[0].error}")
    busy = {run.path for run in launched if run.is_active}
    with st.sidebar:
        runs = imitators_among(library("checkpoint"), found.env, path.name)
        runs = {name: one for name, one in runs.items() if one.path.parent not in busy}
        name = st.selectbox("Trained", list(runs), key=_RUN) if runs else None
        options = _trial_controls(_SIGHTS[found.kind]) if runs else None
        if can_launch():
            with st.expander("Train on this set", expanded=not runs), errors_shown():
                training_form(path, found, _SIGHTS[found.kind])
    if name is None or options is None:
        with lead:
            headline(
                "Training has begun." if busy else "Nothing has been trained on this set yet.",
                "Its trial will appear here." if busy else advice("Press Train in the sidebar."),
            )
        return
    with errors_shown():
        _show_run(runs[name], options, lead)


def _notice_new_runs(launched: list[TrainingRun]) -> None:
    """A run that has just ended is listed at once, and shown."""
    ended = [run.path for run in launched if not run.is_active]
    if ended != st.session_state.get(_SEEN, []):
        st.session_state[_SEEN] = ended
        st.session_state.pop(_RUN, None)
        rescan()


def _trial_controls(sight: Sight) -> TrialOptions:
    usual, (left, right) = float(sight == "frames"), st.columns(2)
    meaning = "0 is greedy, and 1 samples the policy as it was trained."
    chosen = left.number_input(
        "Temperature", 0.0, 100.0, usual, 0.25, key=f"learn.heat.{sight}", help=meaning
    )
    meaning = "The share of its actions that are random."
    epsilon = right.number_input("ε noise", 0.0, 1.0, 0.0, 0.05, key="learn.epsilon", help=meaning)
    temperature = None if chosen == usual else round(chosen, 2)
    return TrialOptions(episodes=PAGE_EPISODES, temperature=temperature, epsilon=round(epsilon, 2))


def _show_run(imitator: Imitator, options: TrialOptions, lead: DeltaGenerator) -> None:
    job = latest_trial(imitator, options) or (start_trial(imitator, options) if can_launch() else None)
    job_panel(TRIAL_JOB, live=True)
    if job is None:
        with lead:
            headline("It has not been played with these settings.", advice())
    else:
        _follow_trial(imitator, options, job, lead)
    show_chart(imitator.plot(), "learn.history", partial(exhibits.training_chart, imitator), clickable=False)
    reward = ", and its reward on the Rewards page" * (imitator._record.method == "airl")
    show_notes([f"This policy is on the Rollouts page too{reward}."])


def _follow_trial(imitator: Imitator, options: TrialOptions, job: RolloutJob, lead: DeltaGenerator) -> None:
    status, trial = job._record(), trial_of(imitator, job)
    if status.state not in ("running", "done"):
        show_error(status.error or f"The trial was {status.state}.")
        if can_launch() and st.button("Play it again", key="learn.again"):
            start_trial(imitator, options)
            st.rerun()
    if status.state != "done" or not trial.rollouts[LEARNER].seeds:
        playing = status.state == "running"
        with lead:
            headline(
                "Playing it beside its demonstrator…" if playing else trial.headline(), imitator.headline()
            )
    else:
        with lead:
            show_verdict(
                trial.headline(),
                imitator.headline(),
                partial(exhibits.trial_verdict, imitator, options, trial),
            )
        _show_trial(imitator, options, trial)
    show_notes(trial.notes)


def _show_trial(imitator: Imitator, options: TrialOptions, trial: Trial) -> None:
    roles = {one.id: role for role, one in trial.rollouts.items() if one.seeds}
    learner = trial.rollouts[LEARNER]
    if (click := take_click(_CHART)) and click[0] != RECORDED:
        st.session_state[_WATCHED] = (click[0], int(click[1]))
    picked, seed = st.session_state.get(_WATCHED, ("", 0))
    if picked not in roles:
        picked, seed = learner.id, learner.seed_of("median")
    shown = [role for role in trial._beside(roles[picked]) if seed in trial.rollouts[role].seeds]
    chart, player = st.columns([2, 3], gap="medium")
    with chart:
        figure = trial.plot(marked=[(trial.rollouts[role].id, seed) for role in shown])
        show_chart(figure, _CHART, partial(exhibits.trial_chart, imitator, options, trial))
        st.caption("Click a dot to watch that start state.")
    with player:
        asked, exhibit = st.empty(), partial(exhibits.trial_film, imitator, options, trial, shown, seed)
        show_player(trial.watch(*shown, episode=seed)._tracks, "learn.player", exhibit)
        # Reading the mission takes the env, which may not be installed. The player says so already.
        with suppress(MissingExtraError):
            if mission := trial._mission(seed):
                asked.markdown(f"Mission: **{plain(mission)}**")
