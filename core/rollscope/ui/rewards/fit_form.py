"""Starting a fit, and watching it learn."""

from collections.abc import Sequence
from typing import Any, get_args

import streamlit as st

from rollscope.formats.names import step_name
from rollscope.rewards.api.models import FitRequest, live_curves, method_name, start_fit, unused_reward_path
from rollscope.rewards.api.offers import EpisodeGroup, by_name, episode_groups
from rollscope.rewards.options import FitOptions, Method
from rollscope.ui.access import can_launch, typed_env
from rollscope.ui.library import library
from rollscope.ui.options import control, option_named
from rollscope.ui.rewards.choices import show_next
from rollscope.ui.showing import show_live_chart
from rollscope.ui.text import errors_shown, show_error
from rollscope.workspace.job_store import JobRecord

_AWAITED = "awaited_fit"
_ABOUT = {
    "trex": "Learns to order the episodes as they are ranked.",
    "drex": "Needs no ranking: clones the episodes, and ranks the clone by how much noise it is given.",
    "ensemble": "Five T-REX nets, whose disagreement shows how sure the reward is.",
    "dropout": "One T-REX net, whose dropout masks show how sure the reward is.",
    "brex": "Learns features, then samples a posterior over rewards on them.",
}
_RANKINGS = {"True return": "return", "Training step": "step"}


def fit_button(suggested: Sequence[EpisodeGroup]) -> None:
    if can_launch() and st.button("Learn a reward", icon=":material/add:", type="primary", width="stretch"):
        _fit_dialog([group.label for group in suggested])


def show_live_curves(job: JobRecord) -> None:
    if (figure := live_curves(job)) is not None:
        show_live_chart(figure, f"live.{job.id}")


def follow_fit(jobs: Sequence[JobRecord]) -> None:
    """Switch to the reward that this tab started, once it is ready."""
    job = next((job for job in jobs if job.id == st.session_state.get(_AWAITED)), None)
    if job is None or job.state == "running":
        return
    del st.session_state[_AWAITED]
    if job.state == "done":
        show_next(FitRequest.of(job).path)
    elif job.error:
        show_error(f"{job.title} failed. {job.error}")


@st.dialog("Learn a reward", width="medium")
def _fit_dialog(suggested: list[str]) -> None:
    groups = {group.label: group for group in episode_groups(library())}
    methods: list[Method] = list(get_args(Method))
    method = st.segmented_control("Method", methods, default="trex", required=True, format_func=method_name)
    st.caption(_ABOUT[method])
    default = [label for label in suggested if label in groups][:1]
    labels = st.multiselect("Episodes", list(groups), default, placeholder="Rollouts or demonstration files")
    picked = [groups[label] for label in labels]
    env, span = "", None
    records = [one.record for group in picked for one in group.rollouts]
    steps = sorted({record.step for record in records if record.step is not None})
    if len(steps) > 1:
        middle = steps[(len(steps) - 1) // 2]
        usual = (middle, middle) if method == "drex" else (steps[0], middle)
        hint = "The later ones stay unseen, to test whether the reward holds beyond its demonstrations."
        span = st.select_slider("Checkpoints to learn from", steps, usual, format_func=step_name, help=hint)
    if picked and not any(group.env for group in picked):
        meaning = "D-REX needs it, and Atari's score mask."
        env = st.text_input("Their env", placeholder="Hopper-v4", help=meaning)
    options = _training_options(method)
    name = st.text_input("Name", placeholder="After its env and method")
    if st.button("Start", type="primary", disabled=not picked):
        with errors_shown():
            sources = [source for group in picked for source in group.sources]
            out = unused_reward_path(name) if name.strip() else None
            fit = FitOptions(**options)
            job = start_fit(method, *sources, out=out, env=typed_env(env), steps=span, options=fit)
            st.session_state[_AWAITED] = job.id
            st.rerun()


def _training_options(method: Method) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if method != "drex":
        labels = {f"Labels in {name}": item.path for name, item in by_name(library("preferences")).items()}
        hint = "A CSV of A, B and label appears here once its folder is in the Library."
        ranking = st.selectbox("Rank by", [*_RANKINGS, *labels], help=hint)
        options |= {"labels": labels[ranking]} if ranking in labels else {"rank_by": _RANKINGS[ranking]}
    with st.expander("More options"):
        left, right = st.columns(2)
        for name, place in (("pieces", left), ("updates", right), ("seed", left)):
            with place:
                options[name] = control(option_named(FitOptions, name), f"fit.{name}")
        options["worst_share"] = right.slider("Share of episodes, worst first", 0.1, 1.0, 1.0, 0.05)
        options["with_actions"] = control(option_named(FitOptions, "with_actions"), "fit.with_actions")
        if method == "brex":
            options["chain_steps"] = control(option_named(FitOptions, "chain_steps"), "fit.chain_steps")
    return options
