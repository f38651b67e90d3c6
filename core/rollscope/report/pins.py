"""One pin on disk: a folder with a copy of everything that it shows, so it outlives its sources.

pin.json      the figure, table and protocol, and the list of clips
clip-N.json   the curves of clip N, written once its films are made or have failed
clip-N-T.mp4  the film of its track T
"""

import base64
import json
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import WorkspaceError, describe_error
from rollscope.files import atomic_write
from rollscope.formats.names import printable
from rollscope.specs import Json
from rollscope.views.player.tracks import MOST_TRACKS, Track, track_data
from rollscope.views.view import MOST_CLIPS, Clip, View

FORMAT_VERSION = 1
PIN_FILE = "pin.json"


def view_content(view: View) -> dict[str, Any]:
    """The view as plain JSON, without its films."""
    figure = None
    if view.figure is not None:
        figure = view.figure.to_dict()
        # The template is the theme of whichever program made the figure. Each export brings its own.
        figure["layout"].pop("template", None)
    content: dict[str, Any] = _plain(
        {
            "title": view.title,
            "headline": view.headline,
            "figure": figure,
            "table": view.table and vars(view.table),
            "clips": [
                {"label": clip.label, "point": clip.point, "seeks": clip.seeks}
                for clip in view.clips[:MOST_CLIPS]
            ],
            "provenance": asdict(view.provenance),
        }
    )
    return content


def kind_of(content: Json) -> str:
    held = {"chart": content["figure"], "film": content["clips"], "table": content["table"]}
    return next((kind for kind, part in held.items() if part), "verdict")


def store_clip(folder: Path, number: int, clip: Clip) -> None:
    """Make the clip's films and wait for them. A failure is stored as its message."""
    try:
        tracks = list(clip.tracks())[:MOST_TRACKS]
        stored: Json = {
            "tracks": [
                {**track_data(track), "film": _copy_film(track, folder, f"clip-{number}-{place}.mp4")}
                for place, track in enumerate(tracks)
            ]
        }
    except Exception as error:
        stored = {"tracks": [], "error": describe_error(error)}
    write_stored(folder / f"clip-{number}.json", _plain(stored))


def read_clip(folder: Path, number: int) -> dict[str, Any] | None:
    """None if it has not been made. A track's film is null, or has a `file` and its `fps`, or an `error`."""
    path = folder / f"clip-{number}.json"
    if not path.exists():
        return None
    try:
        clip = read_stored(path, needs=("tracks",))
    except WorkspaceError as error:
        return {"tracks": [], "error": str(error)}
    for place, track in enumerate(clip["tracks"]):
        if track["film"] and "fps" in track["film"]:
            file = folder / f"clip-{number}-{place}.mp4"
            lost = {"error": "Its file is missing from the workspace. Pin it again."}
            track["film"] = {**track["film"], "file": file} if file.is_file() else lost
    return clip


def clip_errors(clip: Json) -> list[str]:
    films = [track["film"] or {} for track in clip["tracks"]]
    return list(dict.fromkeys(part["error"] for part in (clip, *films) if part.get("error")))


def write_stored(path: Path, content: Json) -> None:
    try:
        with atomic_write(path) as temporary:
            text = json.dumps({"format": FORMAT_VERSION, **content}, allow_nan=False, separators=(",", ":"))
            temporary.write_text(text, encoding="utf-8")
    except OSError as error:
        raise WorkspaceError(
            f"{path} cannot be written ({error.strerror}). Free some space, or set ROLLSCOPE_HOME elsewhere."
        ) from error


def read_stored(path: Path, needs: Sequence[str]) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT_VERSION:
            raise WorkspaceError(f"{path} was written by a newer Rollscope. Upgrade Rollscope to read it.")
        return {name: content[name] for name in (*needs, *content)}
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is damaged"
        raise WorkspaceError(
            f"{path} cannot be read ({cause}). Restore it from a backup, or pin it again."
        ) from error


def _copy_film(track: Track, folder: Path, name: str) -> Json | None:
    if track.film is None:
        return None
    try:
        film = track.film.future.result()
        with atomic_write(folder / name) as temporary:
            shutil.copyfile(film.path, temporary)
    except Exception as error:
        return {"error": describe_error(error)}
    return {"fps": film.fps}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping) and "bdata" in value and "dtype" in value:
        # Plotly packs NumPy arrays as base64. Lists can be read, compared and cleared of paths.
        shape = [int(size) for size in value.get("shape", "-1").split(",")]
        value = np.frombuffer(base64.b64decode(value["bdata"]), value["dtype"]).reshape(shape)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {printable(str(key)): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(entry) for entry in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else printable(str(value))
