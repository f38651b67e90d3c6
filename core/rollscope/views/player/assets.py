"""The player's script and styles, and the player with its films inside it for a page that has no server.

The files in js/ share one scope, and are joined here in order.
"""

import base64
import json
import uuid
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from rollscope.errors import describe_error
from rollscope.specs import Json
from rollscope.views.player.tracks import MOST_TRACKS, Track, track_data
from rollscope.workspace.films import PendingFilm

_PARTS = ("elements", "stream", "screen", "panel", "player")


@cache
def player_style() -> str:
    return files("rollscope.views.player").joinpath("player.css").read_text(encoding="utf-8")


@cache
def component_script() -> str:
    """The module that Streamlit mounts."""
    return _joined(*_PARTS, "in_streamlit")


@cache
def player_script() -> str:
    """A plain script, styles included, that defines `RollscopePlayer.mount(parent, data, options)`.

    `mount` returns the function that unmounts. Its options are `theme`, "light" or "dark" (by default
    the colours follow the surrounding text), `fill` to take the parent's height, and `panels`,
    how many panels of curves are open at first.
    """
    return f"(() => {{\nconst STYLE = {json.dumps(player_style())};\n{_joined(*_PARTS, 'standalone')}}})();"


def _joined(*names: str) -> str:
    folder = files("rollscope.views.player").joinpath("js")
    return "\n".join(folder.joinpath(f"{name}.js").read_text(encoding="utf-8") for name in names)


def player_html(tracks: Sequence[Track]) -> str:
    """An HTML fragment that needs nothing else. A page may hold any number. It waits for the films."""
    name = f"rollscope-{uuid.uuid4().hex}"
    data = {"tracks": [track_data(track) | {"film": _embedded(track.film)} for track in tracks[:MOST_TRACKS]]}
    mount = f'RollscopePlayer.mount(document.getElementById("{name}"), {script_json(data)});'
    return f'<div id="{name}" style="max-width: 60rem"></div><script>{player_script()}\n{mount}</script>'


def script_json(value: Any) -> str:
    """JSON that cannot end the `<script>` element that it stands in."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _embedded(pending: PendingFilm | None) -> Json | None:
    """A track's "film", as a data URI, or why it failed."""
    if pending is None:
        return None
    try:
        film = pending.future.result()
        content = base64.b64encode(film.path.read_bytes()).decode()
    except Exception as error:
        return {"error": describe_error(error)}
    return {"src": f"data:video/mp4;base64,{content}", "fps": film.fps}
