"""Opens runs from their folders alone, whichever workspace or machine trained them."""

import json
import os
from dataclasses import replace
from pathlib import Path

from rollscope.errors import FormatError, UsageError
from rollscope.files import DEMO_FOLDER, PathLike, existing_path, short_path
from rollscope.formats.walk import walk
from rollscope.learning.run_record import RECORD_FILE, RunRecord, read_curves, read_record
from rollscope.specs import digest
from rollscope.training.request import TrainingRequest
from rollscope.training.results import RunState, Training, TrainingRun

EXAMPLE = DEMO_FOLDER / "training"
_STATES: dict[str, RunState] = {"finished": "finished", "crashed": "crashed"}


def load_training(*paths: PathLike) -> Training:
    """Open the runs that `train` wrote at or below these folders, with their curves. Nothing is trained.

    A run that has neither finished nor crashed reads as interrupted, even if it is training elsewhere.

    Raises:
        UsageError: if there are none, or if they differ in more than their seeds and their grid.
    """
    roots = [existing_path(path) for path in paths]
    records = {folder: record for folder in run_folders(*roots) if (record := read_record(folder))}
    if not records:
        named = ", ".join(map(short_path, roots)) or "no folder at all"
        raise UsageError(f"No run of `rollscope train` lies in {named}. For other logs, use compare.")
    ordered = sorted(records, key=lambda folder: (records[folder].variant, records[folder].seed))
    first = ordered[0]
    for folder in ordered:
        if _experiment(records[folder]) != _experiment(records[first]):
            raise UsageError(
                f"{first} and {folder} were launched with other settings. Open them one at a time."
            )
    grid = {name: [records[folder].values[name] for folder in ordered] for name in records[first].values}
    seeds = sorted({record.seed for record in records.values()})
    try:
        request = TrainingRequest.checked(records[first].method, records[first].given, seeds=seeds, grid=grid)
    except UsageError as error:
        raise FormatError(f"{first / RECORD_FILE} cannot be used. {error}") from error
    return Training(
        id=digest(list(map(short_path, ordered)))[:8],
        path=Path(os.path.commonpath(roots)),
        _runs=tuple(_run(folder, records[folder]) for folder in ordered),
        _request=replace(request.as_recorded(records[first].settings), imports=()),
        _started=0,
    )


def run_folders(*roots: Path) -> list[Path]:
    return sorted(folder.path for folder in walk(roots) if RECORD_FILE in folder.files)


def _experiment(record: RunRecord) -> str:
    return json.dumps([record.method, record.given, sorted(record.values)], sort_keys=True)


def _run(folder: Path, record: RunRecord) -> TrainingRun:
    done = max((points[-1][0] for points in read_curves(folder).values()), default=0)
    return TrainingRun(
        path=folder,
        seed=record.seed,
        values=record.values,
        state=_STATES.get(record.state, "interrupted"),
        error=record.error,
        done=done,
        total=done if record.state == "finished" else 0,
        seconds_left=None,
        _job="",
    )
