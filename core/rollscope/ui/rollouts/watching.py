"""Which episodes the Rollouts page is playing, kept in the URL, and the player with its shortcuts."""

from dataclasses import dataclass
from typing import Any, get_args

import streamlit as st

from rollscope.rollouts.results import Pick, Rollout, Rollouts
from rollscope.rollouts.views import episode_film
from rollscope.specs import digest
from rollscope.ui.player import download_buttons, show_player
from rollscope.ui.text import errors_shown
from rollscope.views.player.tracks import MOST_TRACKS

_PARAMETERS = ("watch", "episode", "step")


@dataclass(frozen=True, kw_only=True)
class Watching:
    """One start state, played by one to four policies."""

    rollouts: tuple[Rollout, ...]
    seed: int
    step: int = 0

    @property
    def marks(self) -> tuple[tuple[str, int], ...]:
        return tuple((rollout.id, self.seed) for rollout in self.rollouts)


def watching(results: Rollouts, *, arriving: bool) -> Watching:
    """What the URL names; by default the median episode of the best policy."""
    by_id = {rollout.id: rollout for rollout in results}
    named = [by_id[name] for name in dict.fromkeys(st.query_params.get_all("watch")) if name in by_id]
    first = named[0] if named else results.best()
    seed = _number("episode")
    if seed is None or seed not in first.seeds:
        seed = first.seed_of("median")
    if not named and arriving:
        # The best policy changes as results arrive; the film should not keep changing with it.
        held, seed = st.session_state.setdefault(f"held.{results[0].id}", (first.id, seed))
        first = by_id.get(held, first)
    beside = [rollout for rollout in named[1:MOST_TRACKS] if seed in rollout.seeds]
    return Watching(rollouts=(first, *beside), seed=seed, step=_number("step") or 0)


def watch_click(clicked: list[Any] | None) -> None:
    """Play the episode behind a chart's dot. Policies that play beside it stay."""
    if clicked is not None:
        rollout_id, seed, *step = clicked
        shown = st.query_params.get_all("watch")
        _watch([rollout_id, *(shown if rollout_id in shown else shown[1:])], seed, *step)


def forget_watching() -> None:
    for name in _PARAMETERS:
        st.query_params.pop(name, None)


def show_watching(results: Rollouts, current: Watching) -> None:
    with errors_shown():
        film = episode_film(current.rollouts, current.seed, current.step)
        tracks = show_player(film, "player", downloads=False)
        with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
            ids = [rollout.id for rollout in current.rollouts]
            for pick in get_args(Pick):
                seed = current.rollouts[0].seed_of(pick)
                st.button(pick.title(), key=pick, on_click=_watch, args=(ids, seed))
            with st.popover("Compare", key="compare"):
                _policy_picker(results, current)
            with st.popover("Save", key="save"):
                download_buttons(tracks, "player")


def _policy_picker(results: Rollouts, current: Watching) -> None:
    ids = {rollout.name: rollout.id for rollout in results if current.seed in rollout.seeds}
    # Keyed by what is playing, so that both widgets follow clicks that are made elsewhere.
    names, start = (f"{name}.{digest(current.marks)}" for name in ("beside", "start"))

    def changed() -> None:
        _watch([ids[name] for name in st.session_state[names]], st.session_state[start])

    st.container(key="beside").multiselect(
        "Up to four policies, side by side",
        list(ids),
        default=[rollout.name for rollout in current.rollouts],
        key=names,
        max_selections=MOST_TRACKS,
        on_change=changed,
        select_all=False,
        wrap=True,
        width=380,
    )
    seeds = current.rollouts[0].seeds
    label = "From the start state of seed"
    st.number_input(label, seeds[0], seeds[-1], current.seed, key=start, on_change=changed)


def _watch(ids: list[str], seed: int, step: int = 0) -> None:
    forget_watching()
    st.query_params.update({"watch": list(dict.fromkeys(ids)), "episode": str(seed)})
    if step:
        st.query_params["step"] = str(step)


def _number(name: str) -> int | None:
    text = st.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 12 else None
