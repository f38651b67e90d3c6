"""The Demos page's Learn view: train on the set in view, watch the curves, and try what was learned."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.demos.api import training_path
from rollscope.demos.results import DemoSet
from rollscope.errors import MissingExtraError
from rollscope.files import short_path
from rollscope.imitation import views
from rollscope.imitation.api import content_hash, imitators_among
from rollscope.imitation.options import PAGE_EPISODES, AirlOptions, CloneOptions, InputKind, TrialOptions
from rollscope.imitation.results import TRIAL_JOB, Imitator, Trial
from rollscope.imitation.views import live_chart
from rollscope.rollouts.results import Rollouts
from rollscope.training.api import recent_trainings, start_training
from rollscope.training.results import Training, TrainingRun
from rollscope.ui.access import advice, can_launch
from rollscope.ui.demos.choices import FILTERS, SET, opened
from rollscope.ui.jobs import job_panel
from rollscope.ui.library import library, rescan
from rollscope.ui.pickers import number_box, select_box, switch
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import show_chart, show_live_chart, show_player, show_verdict
from rollscope.ui.text import errors_shown, headline, plain, show_error, show_notes
from rollscope.ui.train.links import train_button
from rollscope.ui.train.runs import follow, show_runs
from rollscope.workspace.jobs import Job

_INPUT_KINDS: dict[str, InputKind] = {"grids": "missions", "frames": "frames", "vectors": "vectors"}
_RUN, _SEEN = "trained", "learn.seen"
_MOST_OFFERED = 4
_VIEWS = ["Inspect", "Learn"]


def choose_view() -> bool:
    """True for Learn."""
    return switch("View", _VIEWS, "view", width="stretch") == "Learn"


def show_learning(selected: DemoSet, whole: DemoSet, lead: DeltaGenerator) -> None:
    """`selected` is what the filters leave of `whole`. It is what is trained on."""
    found = selected.contents
    if found.kind not in _INPUT_KINDS or not found.has_actions:
        lacking = "actions" if found.kind in _INPUT_KINDS else "vectors, Atari frames or BabyAI views"
        headline(f"Nothing can be learned from this set: it holds no {lacking}.", "Choose another set.")
        return
    path = training_path(selected, whole)
    described = "this set" if path == whole.path else f"these {len(selected):,} of {len(whole):,}"
    launched = [run for training in follow_training_on(path) for run in training]
    _notice_new_runs(launched)
    if launched and launched[0].error:
        show_error(f"Training failed. {launched[0].error}")
    busy = {run.path for run in launched if run.is_active}
    runs = imitators_among(library("checkpoint"))
    runs = {name: one for name, one in runs.items() if one.path.parent not in busy}
    content = _content(path, path.stat().st_mtime_ns) if path.exists() else None
    own = [name for name, one in runs.items() if one.record.teacher.content == content]
    with st.sidebar:
        name = _choose_run(runs, own)
        options = None if name is None else _trial_controls(runs[name])
        if can_launch():
            with st.expander(f"Train on {described}", expanded=not own), errors_shown():
                training_form(selected, path, _INPUT_KINDS[found.kind])
    if name is None or options is None:
        with lead:
            headline(
                "Training has begun." if busy else f"Nothing has been trained on {described} yet.",
                "Its trial will appear here." if busy else advice("Press Train in the sidebar."),
            )
        _offer_others({} if busy else runs)
        return
    if name not in own:
        st.info(f"{plain(name)} learned from other demonstrations, not from {described}.")
    with errors_shown():
        _show_run(runs[name], options, lead)


@st.cache_data(max_entries=32, show_spinner=False)
def _content(path: Path, modified: int) -> str:
    return content_hash(opened(path))


def _choose_run(runs: Mapping[str, Imitator], own: Sequence[str]) -> str | None:
    """By default the newest that learned from these very demonstrations. Any other must be asked for."""
    if not runs:
        return None
    names, newest = dict.fromkeys([*own, *runs]), next(iter(own), None)
    return select_box(
        "Trained", names, _RUN, newest, of=(SET, *FILTERS), what="policy", placeholder="None on these yet"
    )


def _offer_others(runs: Mapping[str, Imitator]) -> None:
    if runs:
        st.caption("Or see a policy that learned from other demonstrations:")
    with st.container(horizontal=True):
        for name in list(runs)[:_MOST_OFFERED]:
            st.button(plain(name), key=f"learn.other.{name}", on_click=partial(choose, trained=name))


def _notice_new_runs(launched: list[TrainingRun]) -> None:
    """A run that has just ended is listed at once."""
    ended = [run.path for run in launched if not run.is_active]
    if ended != st.session_state.get(_SEEN, []):
        st.session_state[_SEEN] = ended
        rescan()


def _trial_controls(imitator: Imitator) -> TrialOptions:
    on_atari = any("atari" in wrapper.name for wrapper in imitator.record.env.wrappers)
    usual, (left, right) = float(on_atari), st.columns(2)
    meaning = "0 is greedy, and 1 samples the policy as it was trained."
    chosen = number_box(
        "Temperature", "temperature", 0.0, 100.0, usual, 0.25, of=_RUN, box=left.number_input, help=meaning
    )
    meaning = "The share of its actions that are random."
    epsilon = number_box(
        "ε noise", "noise", 0.0, 1.0, 0.0, 0.05, of=_RUN, box=right.number_input, help=meaning
    )
    temperature = None if chosen == usual else round(chosen, 2)
    return TrialOptions(episodes=PAGE_EPISODES, temperature=temperature, epsilon=round(epsilon, 2))


def _show_run(imitator: Imitator, options: TrialOptions, lead: DeltaGenerator) -> None:
    job = imitator.latest_trial(options) or (imitator.start_trial(options) if can_launch() else None)
    job_panel(TRIAL_JOB, live=True)
    if job is None:
        with lead:
            headline("It has not been played with these settings.", advice())
    else:
        _follow_trial(imitator, options, job, lead)
    show_chart(views.training_chart(imitator), "learn.history", clickable=False)
    reward = ", and its reward on the Rewards page" if imitator.record.method == "airl" else ""
    show_notes([f"This policy is on the Rollouts page too{reward}."])


def _follow_trial(
    imitator: Imitator, options: TrialOptions, job: Job[Rollouts], lead: DeltaGenerator
) -> None:
    status, trial = job.record(), imitator.trial_of(job)
    if status.state not in ("running", "done"):
        show_error(status.error or f"The trial was {status.state}.")
        if can_launch() and st.button("Play it again", key="learn.again"):
            imitator.start_trial(options)
            st.rerun()
    if status.state != "done" or not trial.learner.seeds:
        sentence = "Playing it beside its demonstrator…" if status.state == "running" else trial.headline()
        with lead:
            headline(sentence, imitator.headline())
    else:
        with lead:
            show_verdict(views.trial_verdict(imitator, options, trial), imitator.headline())
        _show_trial(imitator, options, trial)
    show_notes(trial.notes)


def _show_trial(imitator: Imitator, options: TrialOptions, trial: Trial) -> None:
    roles = {one.id: role for role, one in trial.rollouts.items() if one.seeds}
    role = among("watch", roles.values(), roles[trial.learner.id], of=(_RUN, "temperature", "noise"))
    seed = among("episode", (first := trial.rollouts[role]).seeds, first.seed_of("median"), of="watch")
    shown = [one for one in trial.beside(role) if seed in trial.rollouts[one].seeds]

    def watch(rollout_id: str, seed: int, *_: object) -> None:
        if rollout_id in roles:
            choose(watch=roles[rollout_id], episode=int(seed))

    chart, player = st.columns([2, 3], gap="medium")
    with chart:
        playing = [(trial.rollouts[role].id, seed) for role in shown]
        show_chart(views.trial_chart(imitator, options, trial, playing), "learn.returns", on_click=watch)
        st.caption("Click a dot to watch that start state.")
    with player:
        asked = st.empty()
        show_player(views.trial_film(imitator, options, trial, shown, seed), "learn.player")
        # Reading the mission takes the env, which may not be installed. The player says so already.
        with suppress(MissingExtraError):
            if mission := trial.mission(seed):
                asked.markdown(f"Mission: **{plain(mission)}**")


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
                show_live_chart(live_chart(curves), f"live.{training.id}")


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
    steps = st.number_input(label, 1, 10**9, usual, 500, key=f"learn.steps.{method}.{kind}")
    options: dict[str, Any] = {"steps": steps}
    if method == "airl":
        options["state_only"] = st.toggle("Reward of the state alone", key="learn.state_only")
    seed = st.number_input("Seed", 0, 10**9, 0, key="learn.seed")
    if st.button("Train", type="primary", width="stretch", disabled=not env, key="learn.train"):
        _write(demos, path)
        start_training(method, demos=path, env=env, seeds=[seed], **options)
        choose(trained=None)
        st.rerun()
    write = partial(_write, demos, path)
    train_button("Every setting", "learn.more", method, before=write, demos=short_path(path), env=env)


def _write(demos: DemoSet, path: Path) -> None:
    if not path.exists():
        demos.save(path)
