"""What a scan gives to each format's recogniser, and what it gets back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class FileStamp(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int


@dataclass(frozen=True, kw_only=True)
class Folder:
    """One directory listing, made once and shown to every recogniser."""

    path: Path
    files: Mapping[str, FileStamp] = field(default_factory=dict)
    subfolders: tuple[str, ...] = ()
    links: frozenset[str] = frozenset()
    """The subfolders that are symbolic links."""
    problems: Mapping[Path, str] = field(default_factory=dict)
    """What could not be listed, each with a message that gives the fix."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Item:
    """One thing found in a user's folder. Unknown fields are None."""

    path: str
    kind: str
    """`checkpoint`, `log`, `reward`, `low`, `high`, ...; `unreadable` for what could not be listed."""
    format: str
    run: str | None = None
    """The folder of the training run that it belongs to."""
    env: str | None = None
    algorithm: str | None = None
    seed: int | None = None
    step: int | None = None
    problem: str | None = None
    """Why it cannot be used as it stands, with the fix."""
    details: Mapping[str, str | int | float | bool | None] = field(default_factory=dict)


Recogniser = Callable[[Folder], Iterable[Item]]
"""Lists what one format finds among a folder's files. It is quick, never imports torch, and turns a
bad file into an item with a `problem`. It may consult small files up to two folders above and one
below; the scan cache notices changes there and nowhere else."""


def checkpoint_order(items: Sequence[Item]) -> Callable[[Item], tuple[int, bool, int]]:
    """Runs as they were listed; within one, by training step, with `best_model` last."""
    runs = {run: place for place, run in enumerate(dict.fromkeys(item.run for item in items))}
    return lambda item: (runs[item.run], str(item.details.get("role")).startswith("best"), item.step or 0)
