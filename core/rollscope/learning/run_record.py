"""The files that every run has beside its method's own: what it is, its curves and its log."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError, UsageError
from rollscope.files import atomic_write
from rollscope.formats.walk import walk

RECORD_FILE = "training.json"
CURVES_FILE = "training.jsonl"
LOG_FILE = "training.out"
STATE_FILE = "resume.state"
_FORMAT = 1
_LOG_TAIL_BYTES = 32_000

Curves = dict[str, list[tuple[int, float]]]
"""For each metric, its (step, value) points."""


@dataclass(frozen=True)
class RunRecord:
    method: str
    seed: int
    settings: Mapping[str, Any]
    """All that can change the result. A hash of its content stands for each file, so that files may move."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """The settings that its launch was given, as they were given."""
    variant: int = 1
    values: Mapping[str, Any] = field(default_factory=dict)
    """Its point of the launch's grid."""
    state: str = "unfinished"
    """Or `finished`, or `crashed`."""
    error: str | None = None

    def write(self, folder: Path) -> None:
        with atomic_write(folder / RECORD_FILE) as temporary:
            temporary.write_text(json.dumps({"format": _FORMAT, **asdict(self)}, indent=1), encoding="utf-8")


def read_record(folder: Path) -> RunRecord | None:
    path = folder / RECORD_FILE
    try:
        content = json.loads(path.read_bytes())
        if content.pop("format") > _FORMAT:
            raise FormatError(f"{path} was written by a newer Rollscope. Upgrade, or choose another folder.")
        tables = {name: dict(content[name]) for name in ("settings", "given", "values")}
        return RunRecord(**content | tables | {name: int(content[name]) for name in ("seed", "variant")})
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FormatError(
            f"{path} does not describe a run of Rollscope's ({error}). Choose another folder."
        ) from error


def check_folder(folder: Path, wanted: RunRecord) -> RunRecord | None:
    """What the folder holds of this run; None if it is free.

    Raises:
        UsageError: if it holds anything else, or cannot be written.
    """
    if (found := read_record(folder)) is None:
        _check_is_free(folder)
        return None
    old, new = (
        json.loads(json.dumps({"method": one.method, "seed": one.seed, **one.settings}))
        for one in (found, wanted)
    )
    if key := next((key for key in new if key in old and old[key] != new[key]), None):
        raise UsageError(
            f"{folder} holds a different run: its {key} is {old[key]}, not {new[key]}. "
            "Choose another output folder, or delete that run."
        )
    return found


def _check_is_free(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK):  # noqa: PTH112
        raise UsageError(
            f"{folder} cannot be written: {nearest} is a file, or read-only. Choose another output folder."
        )
    # Hidden files are a file manager's, or were left by a run that was killed as it began.
    if nearest == folder and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise UsageError(f"{folder} already holds other files. Choose an empty or a new output folder.")


def curve_line(step: int, metrics: Mapping[str, float]) -> str:
    finite = {name: float(f"{value:.6g}") for name, value in metrics.items() if math.isfinite(value)}
    return json.dumps({"step": int(step), **finite}) + "\n"


def read_curves(folder: Path) -> Curves:
    """A resumed run reports some steps again, and the later values are the run's."""
    curves: Curves = {}
    for line in _read(folder / CURVES_FILE).splitlines():
        try:
            metrics = json.loads(line)
            step = int(metrics.pop("step"))
            values = {name: float(value) for name, value in metrics.items()}
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            continue  # Half written when the run was killed.
        for name, value in values.items():
            points = curves.setdefault(name, [])
            while points and points[-1][0] >= step:
                points.pop()
            points.append((step, value))
    return curves


def read_log(folder: Path) -> str:
    """Its last few hundred lines."""
    return _read(folder / LOG_FILE, _LOG_TAIL_BYTES)


def _read(path: Path, tail: int | None = None) -> str:
    try:
        with path.open("rb") as file:
            if tail is not None and path.stat().st_size > tail:
                file.seek(-tail, os.SEEK_END)
                file.readline()
            # A last line with no end is still being written, and may stop within a character.
            return b"".join(line for line in file if line.endswith(b"\n")).decode()
    except (OSError, UnicodeDecodeError):
        return ""


def run_folders(*roots: Path) -> list[Path]:
    return sorted(folder.path for folder in walk(roots) if RECORD_FILE in folder.files)
