"""A board, read from disk and ready to show. Every format is written from one of these."""

import re
import shlex
import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from rollscope.errors import WorkspaceError
from rollscope.report.local_paths import PathHider
from rollscope.report.pins import PIN_FILE, clip_errors, read_clip, read_stored
from rollscope.report.results import Board, Pin, contents_text
from rollscope.specs import Json
from rollscope.views.view import HashedFile, Table
from rollscope.wording import number_text

UNFINISHED = "Its making was interrupted. Pin it again to finish it."
_PARTS = ("headline", "figure", "table", "clips", "provenance", "pinned", "roots")
_PROTOCOL = {
    "env": "Env",
    "seeds": "Seeds",
    "episodes": "Episodes",
    "actions": "Actions",
    "interval": "Interval",
}


@dataclass(frozen=True, kw_only=True)
class StoredClip:
    label: str
    point: Sequence[Any]
    seeks: bool
    tracks: Sequence[Json]
    """As the player reads them, but a film that was made has a `file` and its `fps`."""
    errors: Sequence[str]

    @property
    def filmed(self) -> list[Json]:
        return [track for track in self.tracks if track["film"] and "file" in track["film"]]


@dataclass(frozen=True, kw_only=True)
class Section:
    """One pin."""

    id: str
    kind: str
    title: str
    note: str
    headline: str
    figure: Json | None
    table: Table | None
    clips: Sequence[StoredClip]
    protocol: Sequence[tuple[str, str]]
    """Labelled facts."""
    files: Sequence[HashedFile]
    notes: Sequence[str]
    command: str
    python: str
    made: str
    """The day that it was pinned."""

    @property
    def first_film(self) -> StoredClip | None:
        """The clip for a format that has room for only one."""
        return next((clip for clip in self.clips if clip.filmed), None)

    @property
    def film_errors(self) -> list[str]:
        return [f"No film of {clip.label}. {error}" for clip in self.clips for error in clip.errors]

    @property
    def protocol_line(self) -> str:
        brief = {name: textwrap.shorten(fact, 70, placeholder="…") for name, fact in self.protocol}
        return " · ".join(f"{name}: {brief[name]}" for name in _PROTOCOL.values() if name in brief)

    def protocol_text(self) -> str:
        lines = [f"{label}: {fact}" for label, fact in self.protocol]
        lines += [f"Note: {note}" for note in (*self.notes, *self.film_errors)]
        lines += [f"SHA-256 {file.sha256}  {file.name}" for file in self.files]
        blocks = [self.title, self.headline, self.note, "\n".join([*lines, f"Made: {self.made}"])]
        blocks += [self.command and f"Command:\n{self.command}", self.python and f"Python:\n{self.python}"]
        return "\n\n".join(filter(None, blocks)) + "\n"


@dataclass(frozen=True, kw_only=True)
class Document:
    title: str
    note: str
    sections: Sequence[Section]
    remarks: Sequence[str]
    """What was left out, and why."""
    unreadable: Sequence[str]
    """A message for each pin that could not be read."""

    @property
    def problems(self) -> list[str]:
        films = (f"{one.title}: {error}" for one in self.sections for error in one.film_errors)
        return [*self.unreadable, *films]

    @property
    def byline(self) -> str:
        contents = contents_text([section.kind for section in self.sections])
        return f"{_day(time.time())} · {contents} · Rollscope {version('rollscope')}"

    def is_news(self, place: int) -> bool:
        """Whether a section's headline has yet to be said. Views of one result share theirs."""
        return all(self.sections[place].headline != other.headline for other in self.sections[:place])

    def new_notes(self, place: int) -> list[str]:
        """Those of a section's notes that no earlier view of the same result has shown."""
        own = self.sections[place]
        kin = [other for other in self.sections[:place] if own.headline and other.headline == own.headline]
        return [note for note in own.notes if all(note not in other.notes for other in kin)]


def read_board(
    board: Board, *, keep_paths: bool = False, only: str | None = None, unfinished: str = UNFINISHED
) -> Document:
    """Read its pins. One that cannot be read is listed, and does not stop the others.

    Args:
        only: the id of the one pin to read.
        unfinished: what to say of a film that is not there yet.
    """
    sections, unreadable, roots = [], [], list(board.roots)
    for pin in (pin for pin in board.pins if only in (None, pin.id)):
        try:
            stored = read_stored(board.pin_folder(pin.id) / PIN_FILE, needs=_PARTS)
            roots += stored["roots"]
            sections.append(_section(board, pin, stored, keep_paths, unfinished))
        except WorkspaceError as error:
            unreadable.append(f"{pin.title}: {error}")
        except (KeyError, TypeError, ValueError, AttributeError):
            unreadable.append(f"{pin.title}: its files in the workspace are damaged. Pin it again.")
    words = {"title": board.title, "note": board.note, "remarks": board.remarks, "unreadable": unreadable}
    shown: Json = words if keep_paths else PathHider(set(roots)).everywhere(words)
    return Document(sections=sections, **shown)


def _section(board: Board, pin: Pin, stored: Json, keep_paths: bool, unfinished: str) -> Section:
    folder = board.pin_folder(pin.id)
    clips = [
        {**clip, **(read_clip(folder, number) or {"tracks": [], "error": unfinished})}
        for number, clip in enumerate(stored["clips"])
    ]
    parts = {**stored, "title": pin.title, "note": pin.note, "clips": clips}
    if not keep_paths:
        parts = PathHider(stored["roots"], stored["provenance"]["command"]).everywhere(parts)
    provenance = parts["provenance"]
    facts = {label: provenance[name] for name, label in _PROTOCOL.items()} | provenance["more"]
    return Section(
        id=pin.id,
        kind=pin.kind,
        title=parts["title"],
        note=parts["note"],
        headline=parts["headline"],
        figure=parts["figure"],
        table=parts["table"] and Table(**parts["table"]),
        clips=[
            StoredClip(
                **{name: clip[name] for name in ("label", "point", "seeks", "tracks")},
                errors=clip_errors(clip),
            )
            for clip in parts["clips"]
        ],
        protocol=[(label, fact) for label, fact in facts.items() if fact],
        files=[HashedFile(**file) for file in provenance["files"]],
        notes=list(dict.fromkeys(provenance["notes"])),
        command=shlex.join(provenance["command"]),
        python=provenance["python"].strip(),
        made=_day(parts["pinned"]),
    )


def _day(seconds: float) -> str:
    return time.strftime("%d %B %Y", time.localtime(seconds)).lstrip("0")


def cell_text(cell: object) -> str:
    if cell is None:
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return f"{cell:,}" if abs(cell) >= 10_000 else str(cell)
    return number_text(cell) if isinstance(cell, float) else str(cell)


def numeric_columns(table: Table) -> list[bool]:
    def is_number(cell: object) -> bool:
        return not isinstance(cell, bool) and bool(re.fullmatch(r"[-−–\d][-−+\d,.e%]*", cell_text(cell)))

    return [all(is_number(row[place]) for row in table.rows) for place in range(len(table.columns))]
