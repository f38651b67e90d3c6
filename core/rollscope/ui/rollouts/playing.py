"""The episodes that the Rollouts page is playing, in whichever of its views."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import streamlit as st

from rollscope.errors import RollscopeError
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.rollouts.views import episode_film
from rollscope.ui.selection import among, choose, named, several
from rollscope.ui.showing import show_player
from rollscope.views.player.tracks import MOST_TRACKS

ABOUT = "about"
RESULTS = ("job", "shown_env")
"""The choices that say which rollouts are on the page."""


@dataclass(frozen=True, kw_only=True)
class Watching:
    """One start state, played by one to four rollouts, which need not be of the job on the page."""

    policy: Rollout
    """The job's rollout that the user is looking into. `choose(policy=its id)` turns to another."""
    rollouts: tuple[Rollout, ...]
    seed: int
    step: int = 0
    is_chosen: bool = False
    """False until the user has picked an episode in this view."""

    @property
    def marks(self) -> tuple[tuple[str, int], ...]:
        return tuple((rollout.id, self.seed) for rollout in self.rollouts)

    def or_else(self, rollouts: Sequence[Rollout], seed: int, step: int = 0) -> "Watching":
        """What the user picked, or else the episode that a view opens on."""
        return self if self.is_chosen else replace(self, rollouts=tuple(rollouts), seed=seed, step=step)


def play(rollout_ids: Sequence[str], seed: int, step: int = 0, **along: object) -> None:
    """Play any stored rollouts. `along` is what else the same click chooses.

    Call it as a widget's callback, such as `show_chart`'s `on_click`, so that all of the page follows.
    """
    choose(watch=list(dict.fromkeys(rollout_ids)), episode=int(seed), step=int(step) or None, **along)


def show_film(current: Watching) -> None:
    show_player(episode_film(current.rollouts, current.seed, current.step), "player")


def watching(results: Rollouts, *, arriving: bool, follows_film: bool) -> Watching:
    """What the address names; by default the median episode of the best policy."""
    by_id = {rollout.id: rollout for rollout in results}
    usual = results.best()
    held = usual.id, usual.seed_of("median")
    if arriving:
        # The best policy changes as results arrive; the film should not keep changing with it.
        held = st.session_state.setdefault(f"held.{results[0].id}", held)
    policy = by_id[among("policy", by_id, held[0] if held[0] in by_id else usual.id, of=RESULTS)]
    of, known = (*RESULTS, ABOUT, *([] if follows_film else ["policy"])), dict(by_id)
    for name in set(named("watch", of)[:MOST_TRACKS]) - set(by_id):
        with suppress(RollscopeError):
            if (found := find_rollout(name)).seeds:
                known[name] = found
    chosen = [known[name] for name in several("watch", known, of=of, what="rollout")]
    first = chosen[0] if chosen else policy
    typical = held[1] if first.id == held[0] else first.seed_of("median")
    seed = among("episode", first.seeds, typical, of="watch", what="episode of seed")
    step = among("step", range(first.lengths[first.seeds.index(seed)] + 1), 0, of="episode")
    return Watching(
        policy=first if follows_film and first.id in by_id else policy,
        rollouts=(first, *(one for one in chosen[1:MOST_TRACKS] if seed in one.seeds)),
        seed=seed,
        step=step,
        is_chosen=bool(chosen),
    )
