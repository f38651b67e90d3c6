"""A board, read from disk and cleared of this machine's paths. Every format is written from one of these."""

import os
import re
import shlex
import textwrap
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rollscope.errors import WorkspaceError
from rollscope.files import DEMO_FOLDER
from rollscope.report.board_store import PIN_FILE, clip_errors, read_clip, read_stored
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
_START = r"(?<![^\s'\"`“‘(\[{=,:;>])"
_END = r"(?=$|[\\/\s'\"`”’)\]},:;<]|\.(?:\s|$))"
_NAME = r"[^\\/\s'\"`<>]+"
_ANCHOR = r"(?:file://)?(?:~[\w.-]*|[A-Za-z]:|\\\\[\w.-]+|/" + _NAME + ")"
_QUOTED = re.compile(rf"(['\"])({_ANCHOR}[\\/][^'\"\n]*)\1")
_BARE = re.compile(rf"{_START}{_ANCHOR}(?:[\\/]+{_NAME})+[\\/]?")
_WITH_SPACES = re.compile(rf"{_START}(?=(/[^\s/][^\n'\"<>]* [^\n'\"<>]*)/)")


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
    version: str
    """Of the Rollscope that pinned it, if that is known."""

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
        version=parts.get("version", ""),
    )


def _day(seconds: float) -> str:
    return time.strftime("%d %B %Y", time.localtime(seconds)).lstrip("0")


def track_caption(track: Json) -> str:
    return " · ".join(filter(None, [track["title"], track["subtitle"]]))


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


class PathHider:
    """A path in a known folder starts at that folder's name; any other keeps only its last part.

    >>> PathHider(["/scratch/lab/runs"]).text("/scratch/lab/runs/ppo/best.zip needs /opt/lab/stats.pkl.")
    'runs/ppo/best.zip needs stats.pkl.'
    """

    def __init__(self, roots: Iterable[str], command: Iterable[str] = ()) -> None:
        """
        Args:
            roots: folders that the user named, such as the Library's.
            command: its words. Paths among them are known whole, spaces and all.
        """
        folders = [Path(root) for root in roots if not _holds_home(Path(root))]
        outermost = [one for one in folders if not any(other in one.parents for other in folders)]
        # On the command line, a bare `demo` means the bundled one.
        names = {str(one): "./demo" if one.name == "demo" else one.name for one in outermost}
        names[str(DEMO_FOLDER)] = "demo"
        words = [Path(word) for word in command if Path(word).is_absolute() and Path(word).name]
        loose = [word for word in words if not any(map(word.is_relative_to, names))]
        self._names = names | _told_apart(loose)
        known = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._known = re.compile(f"{_START}(?:{known}){_END}")
        self._home = re.compile(f"{_START}{re.escape(str(Path.home()))}{_END}")

    def text(self, text: str) -> str:
        if "/" not in text and "\\" not in text:
            return text
        text = self._known.sub(lambda found: self._names[found[0]], text)
        for folder in _folders_with_spaces(text):
            text = text.replace(folder, "~")
        text = self._home.sub("~", text)
        text = _QUOTED.sub(lambda found: found[1] + _last_part(found[2]) + found[1], text)
        return _BARE.sub(lambda found: _last_part(found[0]), text)

    def everywhere(self, value: Any) -> Any:
        """In every string of some JSON, keys included."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.text(key): self.everywhere(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.everywhere(entry) for entry in value]
        return value


def _holds_home(folder: Path) -> bool:
    return not folder.name or Path.home().is_relative_to(folder)


def _told_apart(paths: list[Path]) -> dict[str, str]:
    """Each from the folder that they share, since checkpoints often differ only in their folders."""
    if not paths:
        return {}
    shared = next((one for one in paths[0].parents if all(one in path.parents for path in paths)), Path())
    private = len(shared.parts) < 3 or _holds_home(shared)
    return {
        str(path): "~" if _holds_home(path) else path.name if private else path.relative_to(shared).as_posix()
        for path in paths
    }


def _folders_with_spaces(text: str) -> list[str]:
    """In a sentence, only the disk can say whether a space ends a path."""
    folders = []
    for found in _WITH_SPACES.finditer(text):
        candidates = (str(one) for one in (Path(found[1]), *Path(found[1]).parents) if " " in str(one))
        folders += [one for one in candidates if os.path.isdir(one)][:1]  # noqa: PTH112  It never raises.
    return folders


def _last_part(path: str) -> str:
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]
