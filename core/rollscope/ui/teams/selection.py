"""What the Teams page shows and plays. It is kept in the URL."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import streamlit as st

from rollscope.rollouts.results import Pick
from rollscope.teams.results import Lineup
from rollscope.ui.pins import MakeView
from rollscope.ui.player import download_buttons, show_player
from rollscope.views.inline import InlinePlayer

# Choosing one of these forgets those after it.
_LEVELS = (("job",), ("task",), ("team", "guest"), ("episode",))


def select(**chosen: object) -> None:
    first = next((place for place, names in enumerate(_LEVELS) if chosen.keys() & set(names)), len(_LEVELS))
    for name in (*(name for names in _LEVELS[first + 1 :] for name in names), *chosen):
        st.query_params.pop(name, None)
    st.query_params.update({name: str(value) for name, value in chosen.items() if value is not None})


def choice(name: str, options: Sequence[str]) -> str | None:
    """What the URL names, if that is one of the options."""
    return named if (named := st.query_params.get(name)) in options else None


def chosen_seed(lineup: Lineup, *, arriving: bool) -> int:
    """By default the median episode's; but that changes while results arrive, and the film should not."""
    if (named := choice("episode", [str(seed) for seed in lineup.returns])) is not None:
        return int(named)
    return min(lineup.returns) if arriving else lineup.seed_of("median")


def url_box(label: str, name: str, options: Sequence[str], current: str | None, **style: Any) -> None:
    """A select box that follows clicks made elsewhere, because its key changes with what is shown."""
    key = f"teams.{name}.{current}"
    st.container(key=f"choose_{name}").selectbox(
        label,
        options,
        None if current is None else list(options).index(current),
        key=key,
        on_change=lambda: select(**{name: st.session_state[key]}),
        **style,
    )


def show_film(player: InlinePlayer, first: Lineup, view: MakeView, choose: Callable[[], None]) -> None:
    """The player, and under it the ways to another episode. `choose` fills the Teams popover."""
    st.html("<style>.st-key-team_player { --rollscope-stage: clamp(240px, 100vh - 480px, 536px); }</style>")
    show_player(player.tracks, "team_player", view, downloads=False)
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
        for pick in get_args(Pick):
            st.button(pick.title(), key=pick, on_click=select, kwargs={"episode": first.seed_of(pick)})
        with st.popover("Teams", key="choose"):
            choose()
        with st.popover("Save", key="save"):
            download_buttons(player.tracks, "team_player")
