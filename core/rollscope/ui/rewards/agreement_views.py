"""Predicted against true, length as the rival, and the places where the two rewards disagree."""

import streamlit as st

from rollscope.api.reward_audits import RewardAudit
from rollscope.figures.numbers import number_text
from rollscope.figures.reward_agreement import Colouring
from rollscope.figures.reward_attention import attention_figure
from rollscope.rewards.attribution import Attribution, Occlusion
from rollscope.rewards.audit import DEMONSTRATION
from rollscope.ui.charts import show_chart
from rollscope.ui.rewards.auditing import audit_of, episodes_line, episodes_stamp, show_remarks
from rollscope.ui.rewards.choices import Choices
from rollscope.ui.rewards.layout import lead, show_table, two_columns
from rollscope.ui.rewards.watching import play, watched
from rollscope.ui.text import plain

_COLOURINGS: list[Colouring] = ["group", "policy", "step", "noise"]
_PAIRS, _HIGHEST, _LOWEST = "Worst-ordered pairs", "Highest-paid moments", "Lowest-paid moments"
_LISTED = 10


def predicted_against_true(choices: Choices) -> None:
    audit = audit_of(choices)
    with st.sidebar:
        colour_by = st.selectbox("Colour by", _COLOURINGS, key="colour", bind="query-params")
    has_trend = any(one.group == DEMONSTRATION for one in audit.episodes) and not audit.undefined_because
    trend = " The dashed line carries on the demonstrations' trend." * has_trend
    lead(audit.headline(), f"{episodes_line(choices.episodes)}{trend} Click one to watch it.")
    current = watched(audit, "agreement")
    chart, player = two_columns()
    with chart:
        show_chart(audit.plot(colour_by, marked=[current]), "agreement")
        show_table(audit.table())
        show_remarks(audit)
    with player:
        play(audit, [current])


def length(choices: Choices) -> None:
    audit = audit_of(choices)
    lead(audit.length_headline(), f"{episodes_line(choices.episodes)} Click one to watch it.")
    current = watched(audit, "length")
    chart, player = two_columns()
    with chart:
        show_chart(audit.plot_length(marked=[current]), "length")
        show_remarks(audit)
        show_table(audit.length_table())
    with player:
        play(audit, [current])


def disagreements(choices: Choices) -> None:
    # An agent that was trained on a reward finds its faults better than any other.
    exploiters = [group for group in choices.groups if group.trained_on == choices.reward.content]
    groups = choices.picked or [
        *choices.episodes,
        *(group for group in exploiters if group not in choices.episodes),
    ]
    audit = audit_of(choices, groups)
    pairs = audit.worst_pairs(_LISTED)
    kinds = [*([_PAIRS] if pairs else []), _HIGHEST, _LOWEST]
    with st.sidebar:
        kind = st.radio("Show", kinds, key="show", bind="query-params")
    if kind == _PAIRS:
        _show_pairs(audit)
    else:
        _show_moments(audit, episodes_stamp(groups), highest=kind == _HIGHEST)


def _show_pairs(audit: RewardAudit) -> None:
    pairs, episodes = audit.worst_pairs(_LISTED), audit.episodes
    ranking, player = st.columns([1, 4], gap="medium")
    with ranking:
        titles = [
            f"{number_text(episodes[pair.worse].true)} over {number_text(episodes[pair.better].true)}"
            for pair in pairs
        ]
        place = _pick("True returns that it puts the wrong way round", titles, "pair")
    worse, better = episodes[pairs[place].worse], episodes[pairs[place].better]
    lead(
        f"{audit.reward.label} prefers an episode with true return {number_text(worse.true)} to one with "
        f"{number_text(better.true)}.",
        "The one that it prefers is on the left. Its most and least rewarded moments are in the sidebar.",
    )
    with player:
        play(audit, [pairs[place].worse, pairs[place].better])
    show_remarks(audit, warnings=False)


def _show_moments(audit: RewardAudit, stamp: str, *, highest: bool) -> None:
    moments = audit.moments(highest=highest, count=_LISTED)
    ranking, player, attention = st.columns([4, 8, 8], gap="medium")
    with ranking:
        titles = [f"{number_text(moment.reward)} at step {moment.step}" for moment in moments]
        moment = moments[_pick("What it pays", titles, "moment")]
    one = audit.episodes[moment.episode]
    true = (
        ""
        if one.true_rewards is None
        else f", where the true reward is {number_text(float(one.true_rewards[moment.step]))}"
    )
    lead(
        f"{audit.reward.label} pays {number_text(moment.reward)} at step {moment.step} of {one.name}{true}.",
        f"These are the {'highest' if highest else 'lowest'}-paid moments, one from each episode.",
    )
    with player:
        play(audit, [moment.episode], moment.step)
    with attention:
        st.markdown("**What the reward looks at**")
        step = st.number_input(
            "At step", 0, one.length - 1, moment.step, key=f"at.{moment.episode}.{moment.step}"
        )
        show_chart(
            attention_figure(_explained((audit.reward.key, stamp), moment.episode, step, audit)),
            "attention",
            clickable=False,
        )
    show_remarks(audit, warnings=False)


def _pick(label: str, titles: list[str], key: str) -> int:
    numbered = [plain(f"{place + 1}) {title}") for place, title in enumerate(titles)]
    return numbered.index(st.radio(label, numbered, key=key, bind="query-params"))


@st.cache_resource(max_entries=32, show_spinner="Covering each part of the input in turn…")
def _explained(key: tuple[str, str], episode: int, step: int, _audit: RewardAudit) -> Occlusion | Attribution:
    return _audit.explain(episode, step)
