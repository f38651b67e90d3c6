"""Boards on disk. Each is a folder with `board.json` and a folder for each pin.

Every change names pins by id and rereads the board under a lock, so tabs and processes lose no edit.
A pin's folder has a copy of everything that it shows, so it outlives its sources:

pin.json      the figure, table and protocol, and the list of clips
clip-N.json   the curves of clip N, written once its films are made or have failed
clip-N-T.mp4  the film of its track T
"""

import base64
import json
import math
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from rollscope.errors import UsageError, WorkspaceError, describe_error
from rollscope.files import atomic_write
from rollscope.formats.names import printable
from rollscope.records import from_json
from rollscope.report.results import Board, Pin
from rollscope.specs import Json, digest
from rollscope.views.player.tracks import MOST_TRACKS, Track, track_data
from rollscope.views.view import MOST_CLIPS, Clip, View

_ID = re.compile(r"[0-9a-f]{8,32}")
_BOARD_FILE = "board.json"
FORMAT_VERSION = 1
PIN_FILE = "pin.json"


class BoardStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def listing(self) -> tuple[list[Board], list[str]]:
        """The boards, newest first, and a message for each one that cannot be read."""
        boards, problems = [], []
        for path in self._folder.glob(f"*/{_BOARD_FILE}"):
            try:
                boards.append(self.get(path.parent.name))
            except WorkspaceError as error:
                problems.append(str(error))
            except UsageError:
                continue
        return sorted(boards, key=lambda board: -board.created), problems

    def get(self, board_id: str) -> Board:
        path = self._folder / board_id / _BOARD_FILE
        if not _ID.fullmatch(board_id) or not path.exists():
            raise UsageError("This board has been deleted. Choose another on the Report page.")
        stored = read_stored(path, needs=("title", "note", "created", "pins", "remarks", "roots"))
        try:
            pins = [pin for pin in stored["pins"] if _ID.fullmatch(pin["id"])]
            return from_json(Board, {**stored, "id": board_id, "folder": path.parent, "pins": pins})
        except (KeyError, TypeError, ValueError) as error:
            raise WorkspaceError(f"{path} is damaged. Restore it from a backup, or delete it.") from error

    def create(self, title: str, *, unless_any: bool = False) -> Board:
        """A new board, with a number after its title if that is taken.

        Args:
            unless_any: give the newest board instead, if there is one.
        """
        with self._locked():
            boards, _ = self.listing()
            if unless_any and boards:
                return boards[0]
            board_id = uuid.uuid4().hex[:8]
            title = _free_title(title, boards)
            return _save(Board(id=board_id, folder=self._folder / board_id, title=title, created=time.time()))

    def delete(self, board_id: str) -> None:
        with self._locked():
            folder = self.get(board_id).folder
            (folder / _BOARD_FILE).unlink()
            shutil.rmtree(folder, ignore_errors=True)

    def edit(self, board_id: str, **changes: Any) -> None:
        """Change a board's title, note, remarks or roots."""
        with self._locked():
            if "title" in changes:
                others = [board for board in self.listing()[0] if board.id != board_id]
                changes["title"] = _free_title(changes["title"], others)
            _save(replace(self.get(board_id), **changes))

    def add_pin(self, board_id: str, content: Json, roots: Sequence[Path]) -> Pin:
        """Put a view's content at the end of the board, unless it is there already.

        Args:
            roots: the folders that its paths may lie in, so that an export can shorten them.
        """
        pin = Pin(id=digest(content), kind=kind_of(content), title=content["title"])
        with self._locked():
            board = self.get(board_id)
            stored = {**content, "pinned": time.time(), "version": version("rollscope")}
            stored["roots"] = [printable(str(root)) for root in roots]
            write_stored(board.pin_folder(pin.id) / PIN_FILE, stored)
            known = next((other for other in board.pins if other.id == pin.id), None)
            if known is None:
                _save(replace(board, pins=(*board.pins, pin)))
        return known or pin

    def edit_pin(self, board_id: str, pin_id: str, **changes: Any) -> None:
        """Change a pin's title, note or job."""
        with self._locked():
            board = self.get(board_id)
            pins = list(board.pins)
            place = _place(board, pin_id)
            pins[place] = replace(pins[place], **changes)
            _save(replace(board, pins=tuple(pins)))

    def move_pin(self, board_id: str, pin_id: str, by: int) -> None:
        """Move it this many places towards the end, or as far as it can go."""
        with self._locked():
            board = self.get(board_id)
            pins, place = list(board.pins), _place(board, pin_id)
            pins.insert(max(0, place + by), pins.pop(place))
            _save(replace(board, pins=tuple(pins)))

    def remove_pin(self, board_id: str, pin_id: str) -> None:
        with self._locked():
            board = self.get(board_id)
            _place(board, pin_id)
            _save(replace(board, pins=tuple(pin for pin in board.pins if pin.id != pin_id)))
            shutil.rmtree(board.pin_folder(pin_id), ignore_errors=True)

    def drop_if_unlisted(self, board_id: str, pin_id: str) -> bool:
        """Delete what a film's job wrote after its pin or board was removed. True if that had happened."""
        with self._locked():
            folder = self._folder / board_id
            if (folder / _BOARD_FILE).exists():
                board = self.get(board_id)
                if any(pin.id == pin_id for pin in board.pins):
                    return False
                folder = board.pin_folder(pin_id)
            shutil.rmtree(folder, ignore_errors=True)
            return True

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "boards.lock", timeout=30):
                yield
        except OSError as error:
            raise WorkspaceError(
                f"The boards in {self._folder} cannot be changed ({error}). Check that folder and try again."
            ) from error


def _save(board: Board) -> Board:
    stored = {name: value for name, value in asdict(board).items() if name not in ("id", "folder")}
    write_stored(board.folder / _BOARD_FILE, stored)
    return board


def _place(board: Board, pin_id: str) -> int:
    ids = [pin.id for pin in board.pins]
    if pin_id not in ids:
        raise UsageError("That pin has been removed, perhaps in another tab.")
    return ids.index(pin_id)


def _free_title(title: str, others: Sequence[Board]) -> str:
    """Titles stay distinct, since the command line and the page's address name a board by its title."""
    title = " ".join(printable(title).split()) or "Untitled"
    taken = {board.title for board in others}
    numbered = (f"{title} ({number})" for number in range(2, len(others) + 3))
    return next(name for name in (title, *numbered) if name not in taken)


def view_content(view: View) -> dict[str, Any]:
    """The view as plain JSON, without its films."""
    figure = None
    if view.figure is not None:
        figure = view.figure.to_dict()
        # The template is the theme of whichever program made the figure. Each export brings its own.
        figure["layout"].pop("template", None)
    clips = [{"label": one.label, "point": one.point, "seeks": one.seeks} for one in view.clips[:MOST_CLIPS]]
    content = {
        "title": view.title,
        "headline": view.headline,
        "figure": figure,
        "table": view.table and vars(view.table),
        "clips": clips,
        "provenance": asdict(view.provenance),
    }
    return dict(_plain(content))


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
