"""What the views share: the sentence on top, the two columns, and the player."""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rollscope.rewards.results import RewardAudit
from rollscope.rewards.views import episode_film
from rollscope.specs import digest
from rollscope.ui.charts import take_click
from rollscope.ui.pins import MakeView, show_verdict
from rollscope.ui.player import show_player

_top: ContextVar[DeltaGenerator] = ContextVar("top")


def reserve_lead() -> None:
    """The answer stands first on the page, but is known last."""
    _top.set(st.empty())


def lead(sentence: str, detail: str = "", view: MakeView | None = None) -> None:
    """A sentence with no view says why there is no answer yet."""
    with _top.get():
        show_verdict(sentence, detail, view)


def two_columns() -> Sequence[DeltaGenerator]:
    """For a chart and the player."""
    return st.columns([12, 8], gap="medium")


_WATCH = "watch"


def watched(audit: RewardAudit, chart: str) -> int:
    """The episode that was last clicked in the chart, or else a typical one.

    It is kept in the URL, by its source, so that it survives a reload.
    """
    tokens = [
        f"{digest([one.of.episodes.source, one.of.episodes.name])[:8]}.{one.index}"
        for one in audit.details.episodes
    ]
    clicked = take_click(chart)
    if clicked and int(clicked[0]) < len(tokens):
        st.query_params[_WATCH] = tokens[int(clicked[0])]
    token = st.query_params.get(_WATCH)
    return tokens.index(token) if token in tokens else audit.details.typical_episode()


def play(
    audit: RewardAudit,
    episodes: Sequence[int],
    step: int = 0,
    rival: RewardAudit | None = None,
    says: str = "",
) -> None:
    """`says` is the sentence that a pin of the film leads with."""
    tracks = audit.watch(*episodes, step=step, rival=rival).tracks
    show_player(tracks, "reward-player", partial(episode_film, audit, episodes, step, rival, says))
