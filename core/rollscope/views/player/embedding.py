"""The player with its films inside it, for a page that has no server: a report or a notebook."""

import base64
import json
import uuid
from collections.abc import Sequence
from typing import Any

from rollscope.errors import describe_error
from rollscope.specs import Json
from rollscope.views.player.assets import player_script
from rollscope.views.player.tracks import MOST_TRACKS, Track, track_data
from rollscope.workspace.films import PendingFilm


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
