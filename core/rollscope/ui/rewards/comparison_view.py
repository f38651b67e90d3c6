"""Reward against reward: EPIC distances, and two rewards' returns on the same episodes."""

from collections.abc import Sequence

import streamlit as st

from rollscope.api.reward_audits import RewardAudit
from rollscope.api.reward_distances import RewardDistances, distances_on, rank_agreement
from rollscope.figures.reward_distances import reward_against_reward
from rollscope.rewards.model import Reward
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.rewards.auditing import audit_of, episodes_stamp, show_remarks
from rollscope.ui.rewards.choices import Choices
from rollscope.ui.rewards.layout import lead
from rollscope.ui.rewards.watching import play
from rollscope.ui.text import plain

_MOST_REWARDS = 8


def reward_against_reward_view(choices: Choices) -> None:
    audit = audit_of(choices)
    others = {reward.name: reward for reward in choices.siblings()}
    with st.sidebar:
        rival = st.selectbox("Against", list(others), key="against", bind="query-params") if others else None
    rewards = [
        audit.reward,
        *sorted(others.values(), key=lambda reward: reward.name != rival)[: _MOST_REWARDS - 1],
    ]
    rewards.sort(key=lambda reward: reward.name)
    found = _distances(
        [(reward.key, reward.name) for reward in rewards], episodes_stamp(choices.episodes), rewards, audit
    )
    lead(
        found.headline(),
        "0 is the same up to shaping and scale, 0.71 is unrelated and 1 is opposite. "
        f"From {found.transitions:,} transitions, with γ = {found.gamma}.",
    )
    matrix, returns = st.columns([11, 9], gap="medium")
    with matrix:
        show_chart(found.plot(), "distances", clickable=False)
    if rival is not None:
        with returns:
            second = audit_of(choices, reward=others[rival])
            clicked = take_click("rivals")
            if clicked and int(clicked[0]) < len(audit.episodes):
                _watch(audit, second, int(clicked[0]))
            show_chart(reward_against_reward(audit, second), "rivals")
            st.markdown(
                plain(f"Their rankings of these episodes have Spearman {rank_agreement(audit, second)}.")
            )
    show_remarks(audit, warnings=False)


@st.cache_resource(max_entries=8, show_spinner="Measuring the distances…")
def _distances(
    keys: list[tuple[str, str]], stamp: str, _rewards: Sequence[Reward], _audit: RewardAudit
) -> RewardDistances:
    return distances_on(_rewards, [one.episodes for one in _audit.sets])


@st.dialog("One episode under both rewards", width="medium")
def _watch(first: RewardAudit, second: RewardAudit, episode: int) -> None:
    play(first, [episode], rival=second)
