"""MLflow's local stores: a folder for each run under `mlruns`, or all runs in `mlflow.db`."""

import math
import os
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.configs import read_config
from rollscope.formats.limits import MAX_CONFIG_BYTES, MAX_FILE_BYTES, read_limited
from rollscope.formats.logs.names import with_common_names
from rollscope.formats.logs.path_names import MLFLOW_RUN, tracked_names
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.run_config import configured_run, tracked_status
from rollscope.formats.logs.series import ParsedLog, step_unit
from rollscope.formats.walk import walk

_STATES = {"1": "running", "2": "pending", "3": "finished", "4": "failed", "5": "killed"}
_TABLES = {"experiments", "runs", "params", "metrics"}
_RUNS = """SELECT run_uuid, experiments.name, runs.name, status
    FROM runs JOIN experiments USING (experiment_id)
    WHERE runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active' ORDER BY start_time"""
_METRICS = "SELECT key, step, value, is_nan FROM metrics WHERE run_uuid = ? ORDER BY timestamp, step"


def is_mlflow_run(meta: Path) -> bool:
    """MLflow only marks a deleted run as such."""
    if not (MLFLOW_RUN.fullmatch(meta.parent.name) and os.access(meta.with_name("metrics"), os.F_OK)):
        return False
    try:
        return read_config(meta).get("lifecycle_stage") != "deleted"
    except FormatError:
        return True


def read_mlflow_run(paths: Sequence[Path]) -> ParsedLog:
    run, meta = paths[0].parent, read_config(paths[0])
    above = run.with_name("meta.yaml")
    experiment = read_config(above).get("name") if above.is_file() else None
    titles = (str(experiment or ""), str(meta.get("run_name") or meta.get("name") or ""))
    parsed = ParsedLog(titles=titles, state=_STATES.get(str(meta.get("status")), ""))
    for name, path in _files(run / "params").items():
        parsed.config[name] = read_limited(path, MAX_CONFIG_BYTES).decode(errors="replace")
    for name, path in _files(run / "metrics").items():
        # A line holds the time, the value and the step. What follows the last line end was cut short.
        *lines, cut = read_limited(path, MAX_FILE_BYTES).split(b"\n")
        points = [point for line in lines if (point := _point(line.split()))]
        parsed.skip(len(lines) + bool(cut) - len(points), f"metrics/{name}", "cut or garbled row(s)")
        _add_metric(parsed, name, points)
    return parsed


def _files(top: Path) -> dict[str, Path]:
    """A slash in a name makes a subfolder."""
    paths = (folder.path / name for folder in walk([top]) for name in folder.files)
    return {path.relative_to(top).as_posix(): path for path in paths}


def _point(cells: list[bytes]) -> tuple[float, float] | None:
    try:
        return float(cells[2]) if len(cells) > 2 else 0, float(cells[1])
    except (IndexError, ValueError):
        return None


def _add_metric(parsed: ParsedLog, name: str, points: Sequence[tuple[float, float]]) -> None:
    steps, values = np.array(points, dtype=float).reshape(-1, 2).T
    if not steps.any():  # It was logged without a step.
        steps = np.arange(len(steps), dtype=float)
    parsed.add(name, steps, values, "MLflow's metrics", step_unit(steps) if steps.any() else "")


def read_mlflow_database(path: Path) -> list[RunLog]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            # A view of one of these names would run the file's own query.
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE rootpage")}
            if missing := _TABLES - tables:
                raise ValueError(f"it has no table of {min(missing)}")
            return [_stored_run(path, database, *row) for row in database.execute(_RUNS).fetchall()]
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise FormatError(f"{path} cannot be read as MLflow's database ({error}). Copy it again.") from error


def _stored_run(
    path: Path, database: sqlite3.Connection, key: str, experiment: str, name: str | None, state: str
) -> RunLog:
    parsed, metrics = ParsedLog(), defaultdict(list)
    for metric, step, value, is_nan in database.execute(_METRICS, [key]):
        metrics[metric].append((step, math.nan if is_nan else value))
    for metric, points in metrics.items():
        _add_metric(parsed, metric, points)
    config = dict(database.execute("SELECT key, value FROM params WHERE run_uuid = ?", [key]))
    parts = tracked_names(path.parent.parts, (experiment, name or ""))
    run = configured_run(RunLog(id=f"{path}#{key}", path=str(path), format="mlflow", names=parts), config)
    status, reason = tracked_status(state)
    series, notes = with_common_names(parsed.series), tuple(parsed.notes)
    return replace(
        run, series=series, skipped=parsed.skipped, notes=notes, status=status, status_reason=reason
    )
