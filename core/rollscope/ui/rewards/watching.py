"""Which episode is playing. It is kept in the URL, by its source, so that it survives a reload."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from rollscope.rewards.picked_episodes import showpiece
from rollscope.rewards.results.audit import RewardAudit
from rollscope.rewards.views.audit import episode_film
from rollscope.specs import digest
from rollscope.ui.charts import take_click
from rollscope.ui.player import show_player

_WATCH = "watch"


def watched(audit: RewardAudit, chart: str) -> int:
    """The episode that was last clicked in the chart, or else one worth seeing."""
    tokens = [
        f"{digest([one.of.episodes.source, one.of.episodes.name])[:8]}.{one.index}"
        for one in audit._audit.episodes
    ]
    clicked = take_click(chart)
    if clicked and int(clicked[0]) < len(tokens):
        st.query_params[_WATCH] = tokens[int(clicked[0])]
    token = st.query_params.get(_WATCH)
    return tokens.index(token) if token in tokens else showpiece(audit._audit)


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
