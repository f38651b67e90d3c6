"""Pinboards, their pins, and a report that has been written."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rollscope.wording import counted


@dataclass(frozen=True, kw_only=True)
class Pin:
    id: str
    """Follows from what was pinned, so the same view is on a board only once."""
    kind: str
    """`chart`, `film`, `table` or `verdict`."""
    title: str
    note: str = ""
    job: str | None = None
    """The job that makes its films."""


@dataclass(frozen=True, kw_only=True)
class Board:
    id: str
    folder: Path
    title: str
    note: str = ""
    created: float
    pins: tuple[Pin, ...] = ()
    remarks: tuple[str, ...] = ()
    """What an automatic report left out, and why."""
    roots: tuple[str, ...] = ()
    """The folders that an automatic report was made from."""

    def pin_folder(self, pin_id: str) -> Path:
        return self.folder / "pins" / pin_id


@dataclass(frozen=True, kw_only=True)
class Pinned:
    title: str
    board: str
    """The board's title."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """A report that has been written."""

    path: Path
    size: int
    """In bytes."""
    titles: list[str]
    """Of its pins, in order."""
    errors: list[str]
    """What failed. The rest was written."""
    notes: list[str]
    """What was left out without failing, such as a reward with no episodes to score."""


@dataclass(frozen=True, kw_only=True)
class FigureFiles:
    files: dict[str, bytes]
    """By name: the figure in each format, and then whatever goes with it."""
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class SavedFigure:
    """A figure for a paper that has been written."""

    title: str
    path: Path
    files: list[Path]
    """It, and those beside it: its points, the Python that redraws it, its table and its protocol."""
    notes: list[str]
    """What will not read well, and what to do about it."""


@dataclass(frozen=True, kw_only=True)
class SavedFigures:
    figures: list[SavedFigure]
    errors: list[str]
    """What failed. The rest was written."""


def contents_text(kinds: Sequence[str]) -> str:
    """
    >>> contents_text(["chart", "film", "chart", "table"])
    '2 charts, 1 film and 1 table'
    """
    *first, last = [counted(count, kind) for kind, count in Counter(kinds).items()] or ["nothing"]
    return f"{', '.join(first)} and {last}" if first else last


def file_stem(title: str) -> str:
    """
    >>> file_stem("Returns on ALE/Pong-v5?")
    'returns-on-ale-pong-v5'
    """
    return re.sub(r"[\W_]+", "-", title.lower())[:60].strip("-") or "report"
