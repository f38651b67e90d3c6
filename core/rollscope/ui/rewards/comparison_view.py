"""Reward against reward: EPIC distances, and two rewards' returns on the same episodes."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from rollscope.rewards.model import Reward
from rollscope.rewards.results.audit import RewardAudit
from rollscope.rewards.results.distances import RewardDistances
from rollscope.rewards.views.audit import rival_chart
from rollscope.rewards.views.uncertainty import distances
from rollscope.ui.charts import show_chart, take_click
from rollscope.ui.rewards.auditing import audit_of, episodes_stamp, show_remarks
from rollscope.ui.rewards.choices import Choices
from rollscope.ui.rewards.layout import lead
from rollscope.ui.rewards.watching import play
from rollscope.ui.selection import say_if_gone, tied
from rollscope.ui.text import plain

_MOST_RIVALS = 7


def reward_against_reward_view(choices: Choices) -> None:
    audit = audit_of(choices)
    others = {reward.name: reward for reward in choices.siblings()}
    rival = None
    if others:
        say_if_gone(key := tied("against", choices.source, next(iter(others))), others, "reward")
        rival = st.sidebar.selectbox("Against", list(others), key=key, bind="query-params")
    rivals = sorted(others.values(), key=lambda reward: reward.name != rival)[:_MOST_RIVALS]
    keys = sorted((reward.key, reward.name) for reward in (audit._audit.reward, *rivals))
    found = _distances(keys, episodes_stamp([*choices.episodes, *choices.demonstrations]), audit, rivals)
    view = partial(distances, found, audit, rivals)
    lead(found.headline(), " ".join(found.notes), partial(view, "verdict"))
    matrix, returns = st.columns([11, 9], gap="medium")
    with matrix:
        show_chart(found.plot(), "distances", partial(view, "matrix"), clickable=False)
    if rival is not None:
        with returns:
            second = audit_of(choices, reward=others[rival])
            clicked = take_click("rivals")
            if clicked and int(clicked[0]) < len(audit._audit.episodes):
                _watch(audit, second, int(clicked[0]))
            show_chart(audit.plot("against", rival=second), "rivals", partial(rival_chart, audit, second))
            st.markdown(plain(audit.headline("against", rival=second)))
    show_remarks(audit, warnings=False)


@st.cache_resource(max_entries=8, show_spinner="Measuring the distances…")
def _distances(
    keys: list[tuple[str, str]], stamp: str, _audit: RewardAudit, _rivals: Sequence[Reward]
) -> RewardDistances:
    return _audit.distances(*_rivals)


@st.dialog("One episode under both rewards", width="medium")
def _watch(first: RewardAudit, second: RewardAudit, episode: int) -> None:
    play(first, [episode], rival=second)
