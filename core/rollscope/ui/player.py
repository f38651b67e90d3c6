"""The player as a Streamlit component, with its downloads."""

import re
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from rollscope.ui.pins import MakeView, content_and_view, pinnable
from rollscope.views.inline import write_tracks
from rollscope.views.player.assets import component_script, player_style
from rollscope.views.player.tracks import Track, player_data
from rollscope.views.view import View

FILM_TYPES = {"gif": "image/gif", "mp4": "video/mp4"}


def show_player(
    shown: View | Sequence[Track], key: str, view: MakeView | None = None, *, downloads: bool = True
) -> Sequence[Track]:
    """Up to four episodes side by side. It returns at once: the browser waits for the films."""
    tracks, view = content_and_view(shown, view, lambda one: one.clips[0].tracks())
    component = st.components.v2.component("player", js=component_script(), css=player_style())
    with pinnable(key, view):
        component(data=player_data(tracks), key=key)
    if downloads:
        with st.container(horizontal=True):
            download_buttons(tracks, key)
    return tracks


def download_buttons(tracks: Sequence[Track], key: str) -> None:
    films = [track.film.future for track in tracks if track.film is not None]
    failed = any(film.done() and (film.cancelled() or film.exception() is not None) for film in films)
    words = " vs ".join(track.title for track in tracks) + " " + tracks[0].subtitle.partition(" · ")[0]
    name = re.sub(r"[^A-Za-z0-9.]+", "-", words).strip("-.")[:120] or "episode"
    for suffix, mime in FILM_TYPES.items():
        st.download_button(
            suffix.upper(),
            partial(_film_bytes, tracks, suffix),
            file_name=f"{name}.{suffix}",
            mime=mime,
            icon=":material/download:",
            on_click="ignore",
            disabled=failed or not films,
            key=f"{key}.{suffix}",
        )


def _film_bytes(tracks: Sequence[Track], suffix: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        return write_tracks(tracks, Path(folder) / f"film.{suffix}").read_bytes()
