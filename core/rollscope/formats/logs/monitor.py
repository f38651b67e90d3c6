"""`monitor.csv` of Stable-Baselines3 and Baselines: one row per training episode, one file per env."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs.frame_skip import frame_skip
from rollscope.formats.logs.series import TRAIN_RETURN, Floats, Reading
from rollscope.formats.tables import column_key, open_text, read_numbers

_COLUMNS = ("r", "l", "t")
_NAMES = {"r": TRAIN_RETURN, "l": "train_length", "is_success": "train_success"}


def monitor_header(path: Path) -> dict[str, Any]:
    """The JSON on the first line, with `t_start` and `env_id`. Empty where it is absent or damaged."""
    try:
        with open_text(path) as file:
            found = re.match(r"#\s*(\{.*\})", file.readline(4096))
        return dict(json.loads(found[1])) if found else {}
    except (FormatError, ValueError, RecursionError):
        return {}


def read_monitors(paths: Sequence[Path], beside: Reading | None = None) -> Reading:
    """Merge a run's episodes in the order in which they ended. Steps are their summed lengths.

    Args:
        beside: The run's other logs, which show how many of the monitor's steps make one of the agent's.
    """
    reading = Reading()
    files = []
    for path in paths:
        try:
            files.append(_read_episodes(path, reading))
        except FormatError as error:
            is_new = path.is_file() and not path.stat().st_size
            (reading.notes if is_new else reading.problems).append(str(error))
    if not files:
        return reading
    source = paths[0].name if len(paths) == 1 else "*.monitor.csv"
    names = [name for name in files[0] if all(name in episodes for episodes in files)]
    merged = {name: np.concatenate([episodes[name] for episodes in files]) for name in names}
    ended = merged.pop("t")
    order = np.argsort(ended, kind="stable")
    if len(steps := np.cumsum(merged["l"][order])):
        env = str(monitor_header(paths[0]).get("env_id"))
        steps /= frame_skip(steps[-1], ended.min(), paths[0].parent, env, beside or Reading())
    for name, values in merged.items():
        if name == "r" or np.isfinite(values).any():
            reading.add(_NAMES.get(name, name), steps, values[order], source, blanks=True)
    return reading


def read_evaluation_monitors(paths: Sequence[Path]) -> Reading:
    """An evaluation env's monitor knows nothing of training steps, and must not pass for training."""
    reading = read_monitors(paths)
    reading.series = {
        name.replace("train_", "eval_monitor_"): replace(
            series, steps=np.arange(1.0, len(series.steps) + 1), unit="episodes"
        )
        for name, series in reading.series.items()
    }
    return reading


def _read_episodes(path: Path, reading: Reading) -> dict[str, Floats]:
    found, damaged = read_numbers(path, _COLUMNS, unheaded=_COLUMNS)
    reading.skip(damaged, path.name, "cut or garbled row(s)")
    columns = {column_key(name): values for name, values in found.items()}
    if not columns.keys() >= set(_COLUMNS):
        raise FormatError(f"{path} lacks the columns r, l and t, so it was not read. Restore its header.")
    whole = np.isfinite(columns["l"]) & (columns["l"] >= 0) & np.isfinite(columns["t"])
    reading.skip(int((~whole).sum()), path.name, "row(s) with no length or time")
    columns = {name: values[whole] for name, values in columns.items()}
    # A job that appends to the file starts its clock again from zero.
    clock = columns["t"]
    restarts = np.where(clock[1:] < clock[:-1], clock[:-1], 0)
    start = monitor_header(path).get("t_start")
    columns["t"] = clock + np.cumsum(np.append(0, restarts))[: len(clock)]
    columns["t"] += start if isinstance(start, int | float) else 0
    return columns
