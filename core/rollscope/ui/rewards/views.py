"""A reward against the truth, episode length and other rewards; whether it is gamed; how it was learned."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import streamlit as st
from plotly.graph_objects import Figure

from rollscope.files import short_path
from rollscope.rewards import views
from rollscope.rewards.options import Colouring
from rollscope.rewards.results import OpenedReward, RewardAudit, RewardDistances
from rollscope.rewards.views import training
from rollscope.ui.library import library
from rollscope.ui.pickers import radio, select_box
from rollscope.ui.rewards.auditing import (
    audit_of,
    episodes_line,
    episodes_stamp,
    lead,
    lead_with,
    play,
    show_remarks,
    watched,
)
from rollscope.ui.rewards.choices import EPISODES, REWARD, Choices
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import show_chart, show_table, take_click
from rollscope.ui.text import plain, show_notes
from rollscope.ui.train.links import train_button
from rollscope.wording import listed, number_text

_COLOURINGS: dict[str, Colouring] = {
    "Seen or unseen": "group",
    "Policy": "policy",
    "Training step": "step",
    "Noise": "noise",
}
_CHART_AND_PLAYER = [12, 8]
_PAIRS, _HIGHEST, _LOWEST = "Worst-ordered pairs", "Highest-paid moments", "Lowest-paid moments"


def predicted_against_true(choices: Choices) -> None:
    audit = audit_of(choices)
    with st.sidebar:
        colour_by = _COLOURINGS[select_box("Colour by", _COLOURINGS, "colour")]
    trend = " The dashed line carries on the demonstrations' trend." if audit.details.shows_trend else ""
    detail = f"{episodes_line(choices.episodes)}{trend} Click one to watch it."
    lead_with(views.verdict(audit, "agreement"), detail)
    current = [watched(audit, "agreement")]
    chart, player = st.columns(_CHART_AND_PLAYER, gap="medium")
    with chart:
        show_chart(views.agreement_chart(audit, colour_by, current), "agreement")
        show_table(views.correlation_table(audit, "correlations"), "correlations")
        show_remarks(audit)
    with player:
        play(audit, current)


def length(choices: Choices) -> None:
    audit = audit_of(choices)
    detail = f"{episodes_line(choices.episodes)} Click one to watch it."
    lead_with(views.verdict(audit, "length"), detail)
    current = [watched(audit, "length")]
    chart, player = st.columns(_CHART_AND_PLAYER, gap="medium")
    with chart:
        show_chart(views.length_chart(audit, current), "length")
        show_remarks(audit)
        show_table(views.correlation_table(audit, "length"), "correlations")
    with player:
        play(audit, current)


def disagreements(choices: Choices) -> None:
    # An agent that was trained on a reward finds its faults better than any other.
    exploiters = [group for group in choices.groups if group.trained_on == choices.reward.model.content]
    groups = choices.picked or [
        *choices.episodes,
        *(one for one in exploiters if one not in choices.episodes),
    ]
    audit = audit_of(choices, groups)
    kinds = [*([_PAIRS] if audit.details.worst_pairs else []), _HIGHEST, _LOWEST]
    with st.sidebar:
        kind = radio("Show", kinds, "show")
    if kind == _PAIRS:
        _show_pairs(audit)
    else:
        _show_moments(audit, episodes_stamp(groups), "highest" if kind == _HIGHEST else "lowest")
    show_remarks(audit, warnings=False)


def _show_pairs(audit: RewardAudit) -> None:
    pairs, true = audit.details.worst_pairs, audit.details.true
    ranking, player = st.columns([1, 4], gap="medium")
    with ranking:
        titles = [f"{number_text(true[pair.worse])} over {number_text(true[pair.better])}" for pair in pairs]
        rank = _pick("True returns that it puts the wrong way round", titles, "pair")
    verdict = views.verdict(audit, "pairs", rank)
    detail = "The one that it prefers is on the left. Its most and least rewarded moments are in the sidebar."
    lead_with(verdict, detail)
    with player:
        play(audit, [pairs[rank].worse, pairs[rank].better], says=verdict.headline)


def _show_moments(audit: RewardAudit, stamp: str, view: Literal["highest", "lowest"]) -> None:
    moments = audit.details.moments(highest=view == "highest")
    ranking, player, attention = st.columns([4, 8, 8], gap="medium")
    with ranking:
        titles = [f"{number_text(moment.reward)} at step {moment.step}" for moment in moments]
        rank = _pick("What it pays", titles, "moment")
    episode, first_step = moments[rank].episode, moments[rank].step
    verdict = views.verdict(audit, view, rank)
    detail = f"These are the {view}-paid moments, one from each episode."
    lead_with(verdict, detail)
    with player:
        play(audit, [episode], first_step, says=verdict.headline)
    with attention:
        st.markdown("**What the reward looks at**")
        last = audit.details.episodes[episode].length - 1
        step = st.number_input("At step", 0, last, first_step, key=f"at.{episode}.{first_step}")
        figure = _attention((audit.details.reward.key, stamp), episode, step, audit)
        show_chart(views.attention_chart(audit, episode, step, figure), "attention", clickable=False)


def _pick(label: str, titles: list[str], name: str) -> int:
    numbered = [plain(f"{place + 1}) {title}") for place, title in enumerate(titles)]
    return radio(label, range(len(titles)), name, of=(*EPISODES, "show"), format_func=numbered.__getitem__)


@st.cache_resource(max_entries=32, show_spinner="Covering each part of the input in turn…")
def _attention(key: tuple[str, str], episode: int, step: int, _audit: RewardAudit) -> Figure:
    return _audit.plot("attention", episode=episode, step=step)


_MOST_RIVALS = 7


def against_others(choices: Choices) -> None:
    audit = audit_of(choices)
    others = {reward.name: reward for reward in choices.siblings()}
    rival = None
    if others:
        with st.sidebar:
            rival = select_box("Against", others, "against", of=REWARD, what="reward")
    rivals = sorted(others.values(), key=lambda reward: reward.name != rival)[:_MOST_RIVALS]
    models = [reward.model for reward in rivals]
    keys = sorted((one.key, one.name) for one in (audit.details.reward, *models))
    found = _distances(keys, episodes_stamp([*choices.episodes, *choices.demonstrations]), audit, rivals)
    view = partial(views.distances, found, audit, models)
    lead_with(view("verdict"), " ".join(found.notes))
    matrix, returns = st.columns([11, 9], gap="medium")
    with matrix:
        show_chart(view("matrix"), "distances", clickable=False)
    if rival is not None:
        with returns:
            second = audit_of(choices, reward=others[rival])
            clicked = take_click("rivals")
            if clicked and int(clicked[0]) < len(audit.details.episodes):
                _watch(audit, second, int(clicked[0]))
            chart = views.rival_chart(audit, second)
            show_chart(chart, "rivals")
            st.markdown(plain(chart.headline))
    show_remarks(audit, warnings=False)


@st.cache_resource(max_entries=8, show_spinner="Measuring the distances…")
def _distances(
    keys: list[tuple[str, str]], stamp: str, _audit: RewardAudit, _rivals: Sequence[OpenedReward]
) -> RewardDistances:
    return _audit.distances(*_rivals)


@st.dialog("One episode under both rewards", width="medium")
def _watch(first: RewardAudit, second: RewardAudit, episode: int) -> None:
    play(first, [episode], rival=second)


def gamed(choices: Choices) -> None:
    reward = choices.reward.model
    runs = [group for group in choices.picked if group.is_run] or [
        group for group in choices.groups if group.is_run and group.trained_on == reward.content
    ]
    if not runs:
        lead(
            f"No agent that was trained on {reward.name} has had its checkpoints rolled out yet.",
            "Do that as below, or pick any run under Episodes.",
        )
        source = shlex.quote(short_path(reward.source) if reward.spec else reward.name)
        commands = [
            f"rollscope train ppo --env {shlex.quote(reward.env or 'ENV')} --reward {source} --out agents",
            "rollscope rollout agents",
        ]
        st.code("\n".join(commands), "bash", wrap_lines=True)
        if reward.spec and reward.env:
            train_button("Train PPO on it", "train", "ppo", env=reward.env, reward=short_path(reward.source))
        return
    run, labels = runs[0], [group.label for group in runs]
    if len(runs) > 1:
        with st.sidebar:
            run = runs[labels.index(select_box("Run", labels, "run", of=EPISODES, what="run"))]
    audit = audit_of(choices, [run])
    found = audit.details.gaming
    if clicked := take_click("gaming"):
        choose(step=found.steps[min(int(clicked[0]), len(found.steps) - 1)])
    step = among("step", found.steps, None, of=(*EPISODES, "run"))
    checkpoint = None if step is None else list(found.steps).index(step)
    trained = "was" if run.trained_on == reward.content else "was not"
    detail = f"{run.label}, which {trained} trained on this reward. Click a mean to watch it."
    verdict = views.verdict(audit, "gaming")
    lead_with(verdict, detail)
    chart, player = st.columns([9, 11], gap="medium")
    with chart:
        show_chart(views.gaming_chart(audit), "gaming")
    with player:
        play(audit, audit.details.before_and_after(checkpoint), says=verdict.headline)
    show_remarks(audit, warnings=False)


def how_it_learned(choices: Choices) -> None:
    reward, record = choices.reward, choices.reward.model.record
    if record is None or not record.history:
        tables = [Path(item.path) for item in library("noise-table") if item.env and item.env == reward.env]
        lead(reward.headline(), "This is the published return against noise for its game." if tables else "")
        for table in tables[:1]:
            show_chart(training(reward, "noise", table), "noise", clickable=False)
            st.caption(plain(table.name))
        return
    sources = listed(record.sources.values(), most=4)
    lead_with(training(reward, "verdict"), f"Learned from {sources}.")
    if any(record.returns_by_noise.values()):
        noise, curves = st.columns(2, gap="medium")
        with noise:
            show_chart(training(reward, "noise"), "noise", clickable=False)
            st.caption("The fit saw only the noise levels. These true returns check that noise was worse.")
    else:
        curves = st.container()
    with curves:
        show_chart(training(reward, "training"), "curves", clickable=False)
    if record.diagnostics:
        show_table(training(reward, "chains"), "chains")
    show_notes(reward.notes)
