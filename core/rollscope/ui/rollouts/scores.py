"""The Scores view: every episode's return, the player, and how each score stands against its log."""

from collections.abc import Callable
from functools import partial
from typing import get_args

import streamlit as st

from rollscope.errors import UsageError
from rollscope.rollouts.api import start_rollout
from rollscope.rollouts.results import Pick, Rollout, Rollouts
from rollscope.rollouts.views import (
    critic_chart,
    episode_film,
    metric_table,
    policy_table,
    returns_chart,
    summary_line,
    verdict,
    views_of,
)
from rollscope.ui.access import can_launch
from rollscope.ui.pickers import (
    showing,
    tabs,
)
from rollscope.ui.rollouts.playing import RESULTS, Watching, play
from rollscope.ui.selection import choose
from rollscope.ui.showing import (
    download_button,
    download_buttons,
    show_chart,
    show_grid,
    show_player,
    show_verdict,
)
from rollscope.ui.text import errors_shown, plain, show_notes
from rollscope.views.player.tracks import MOST_TRACKS
from rollscope.views.tables import csv_text
from rollscope.views.theme import TALL
from rollscope.wording import counted

_CHART = "returns"
_MOST_LISTED = 8
_VIEWS = {"policy": "By policy", "step": "By step"}
_VERDICT_BADGES = {
    "matches": ":green-badge[:material/check: matches]",
    "differs": ":orange-badge[:material/warning: differs]",
    "too few episodes to tell": ":blue-badge[:material/help: too few episodes to tell]",
}


def show(results: Rollouts, current: Watching) -> None:
    show_verdict(verdict(results), summary_line(results))
    if len(current.rollouts) > 1:
        player, charts = st.container(), st.container()
    else:
        charts, player = st.columns([11, 9], gap="medium")
    with charts:
        _show_tabs(results, current)
        _show_proofs(results, current.policy)
    with player:
        _show_watching(results, current)


def _play_dot(current: Watching, rollout_id: str, seed: int, step: int = 0) -> None:
    """Policies that play beside it stay."""
    shown = [rollout.id for rollout in current.rollouts if seed in rollout.seeds]
    play([rollout_id, *(shown if rollout_id in shown else shown[1:])], seed, step, policy=None)


def _show_watching(results: Rollouts, current: Watching) -> None:
    with errors_shown():
        film = episode_film(current.rollouts, current.seed, current.step)
        # Above the player, since how tall that is depends on its curves.
        buttons = st.container(horizontal=True, gap="xsmall", vertical_alignment="center")
        tracks = show_player(film, "player", downloads=False)
        with buttons:
            ids = [rollout.id for rollout in current.rollouts]
            for pick in get_args(Pick):
                seed = current.rollouts[0].seed_of(pick)
                st.button(pick.title(), key=pick, on_click=play, args=(ids, seed))
            with st.popover("Compare", key="compare"):
                _policy_picker(results, current)
            with st.popover("Save", key="save"):
                download_buttons(tracks, "player")


def _policy_picker(results: Rollouts, current: Watching) -> None:
    names = {one.id: one.name for one in (*results, *current.rollouts) if current.seed in one.seeds}
    ids, seeds = [rollout.id for rollout in current.rollouts], current.rollouts[0].seeds
    st.multiselect(
        "Up to four policies, side by side",
        list(names),
        ids,
        names.__getitem__,
        max_selections=MOST_TRACKS,
        select_all=False,
        wrap=True,
        width=380,
        **showing("beside", ids, lambda new: play(new, current.seed)),
    )
    link = showing("start", current.seed, partial(play, ids))
    st.number_input("From the start state of seed", seeds[0], seeds[-1], current.seed, **link)


def _show_tabs(results: Rollouts, current: Watching) -> None:
    charts = {_VIEWS[view]: view for view in views_of(results)}
    on_click = partial(_play_dot, current)
    has_more = len(results.metric_names(replay=False)) > len(("return", "length"))
    every = ["Metrics"] if has_more and not any(one.measures.needs_replay for one in results) else []
    with tabs([*charts, "Table", *every, "Critic"], "view", of=RESULTS) as title, errors_shown():
        if title == "Table":
            show_grid(policy_table(results), "scores")
            download_button("CSV", partial(csv_text, results.to_frame("policies")), "rollouts.csv")
        elif title == "Metrics":
            show_grid(metric_table(results), "metrics")
            download_button("CSV of every episode", partial(csv_text, results.to_frame()), "episodes.csv")
        elif title == "Critic":
            _show_critic(current.policy, on_click)
        else:
            chart = returns_chart(results, charts[title], current.marks)
            show_chart(chart, _CHART, tallest=TALL, on_click=on_click)


def _show_proofs(results: Rollouts, watched: Rollout) -> None:
    """The verdict on the policy that is playing, and on any other whose score differs from its log."""
    _show_proof(watched)
    others = [rollout for rollout in results if rollout is not watched]
    differing = [rollout for rollout in others if rollout.proof.verdict == "differs"]
    if differing:
        title = f"{counted(len(differing), 'other score differs', 'other scores differ')} from the log"
        with st.expander(title, icon=":material/warning:"):
            for rollout in differing[:_MOST_LISTED]:
                _show_proof(rollout)
            if len(differing) > _MOST_LISTED:
                st.caption("The table has the rest. Click a policy's dot to see its causes.")
    notes = results.notes
    show_notes(notes[: 2 * _MOST_LISTED])
    if len(notes) > 2 * _MOST_LISTED:
        st.caption("The table's CSV file has more notes.")


def _show_proof(rollout: Rollout) -> None:
    proof = rollout.proof
    if rollout.record.proof is None:
        return
    badge = _VERDICT_BADGES.get(str(proof.verdict), ":gray-badge[nothing logged]")
    causes = "".join(f"\n- {plain(cause)}" for cause in proof.causes)
    st.markdown(f"{badge} **{plain(rollout.name)}**: {plain(proof.evidence)}{causes}")
    if proof.retries and can_launch():
        with st.container(horizontal=True, gap="xsmall"):
            tried = [
                retry
                for index, retry in enumerate(proof.retries)
                if st.button(f"Try: {plain(retry.label)}", key=f"retry.{rollout.id}.{index}")
            ]
        with errors_shown():
            for retry in tried:
                choose(job=start_rollout(rollout.policy, **retry.arguments).id)
                st.rerun()


def _show_critic(rollout: Rollout, on_click: Callable[..., None]) -> None:
    try:
        st.markdown(plain(rollout.headline("critic")))
    except UsageError as error:
        st.info(plain(error))
        return
    show_chart(critic_chart(rollout), _CHART, on_click=on_click)
    show_notes(rollout.critic.notes)
