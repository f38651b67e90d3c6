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
from rollscope.workspace.film_files import Film
from rollscope.workspace.films import PendingFilm


def embedded_film(film: Film) -> Json:
    """A track's "film", as a data URI."""
    return {
        "src": f"data:video/mp4;base64,{base64.b64encode(film.path.read_bytes()).decode()}",
        "fps": film.fps,
    }


def embedded_data(tracks: Sequence[Track]) -> Json:
    """What `RollscopePlayer.mount` takes. It waits for the films; one that fails leaves its reason."""
    return {"tracks": [track_data(track) | {"film": _finished(track.film)} for track in tracks[:MOST_TRACKS]]}


def player_html(tracks: Sequence[Track]) -> str:
    """An HTML fragment that needs nothing else. A page may hold any number of them."""
    name = f"rollscope-{uuid.uuid4().hex}"
    mount = f'RollscopePlayer.mount(document.getElementById("{name}"), {script_json(embedded_data(tracks))});'
    return f'<div id="{name}" style="max-width: 60rem"></div><script>{player_script()}\n{mount}</script>'


def script_json(value: Any) -> str:
    """JSON that cannot end the `<script>` element that it stands in."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _finished(film: PendingFilm | None) -> Json | None:
    try:
        return None if film is None else embedded_film(film.future.result())
    except Exception as error:
        return {"error": describe_error(error)}
