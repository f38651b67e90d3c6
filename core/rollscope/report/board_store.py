"""Boards on disk. Each is a folder with `board.json` and a folder for each pin.

Every change names pins by id and rereads the board under a lock, so tabs and processes lose no edit.
"""

import re
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from rollscope.errors import UsageError, WorkspaceError
from rollscope.formats.names import printable
from rollscope.records import from_json
from rollscope.report.pins import PIN_FILE, kind_of, read_stored, write_stored
from rollscope.report.results import Board, Pin
from rollscope.specs import Json, digest

_ID = re.compile(r"[0-9a-f]{8,32}")
_BOARD_FILE = "board.json"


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
            stored = {**content, "pinned": time.time(), "roots": [printable(str(root)) for root in roots]}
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
