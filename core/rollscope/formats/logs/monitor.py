"""`monitor.csv` of Stable-Baselines3 and Baselines: one row per training episode, one file per env."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs.numeric_csv import read_numeric_csv
from rollscope.formats.logs.series import TRAIN_RETURN, Floats, Reading
from rollscope.formats.tables import column_key

_ATARI_FRAME_SKIP = 4
_NAMES = {"r": TRAIN_RETURN, "l": "train_length", "is_success": "train_success"}


def monitor_header(path: Path) -> dict[str, Any]:
    """The JSON on the first line, with `t_start` and `env_id`. Empty where it is absent or damaged."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            found = re.match(r"#(\{.*\})", file.readline(4096))
        return dict(json.loads(found[1])) if found else {}
    except (OSError, ValueError, RecursionError):
        return {}


def read_monitors(paths: Sequence[Path]) -> Reading:
    """Merge a run's episodes in the order in which they ended. Steps are their summed lengths."""
    reading = Reading()
    files = []
    for path in paths:
        try:
            files.append(_read_episodes(path, reading))
        except FormatError as error:
            reading.notes.append(str(error))
    if not files:
        return reading
    source = paths[0].name if len(paths) == 1 else "*.monitor.csv"
    names = [name for name in files[0] if all(name in episodes for episodes in files)]
    merged = {name: np.concatenate([episodes[name] for episodes in files]) for name in names}
    order = np.argsort(merged.pop("t"), kind="stable")
    # On Atari the monitor lies beneath the wrapper that repeats each action, and so counts frames.
    counts_frames = "NoFrameskip" in str(monitor_header(paths[0]).get("env_id"))
    steps = np.cumsum(merged["l"][order]) / (_ATARI_FRAME_SKIP if counts_frames else 1)
    for name, values in merged.items():
        if name == "r" or np.isfinite(values).any():
            reading.add(_NAMES.get(name, name), steps, values[order], source)
    return reading


def _read_episodes(path: Path, reading: Reading) -> dict[str, Floats]:
    found = read_numeric_csv(path, ("r", "l", "t"), reading)
    columns = {column_key(name): values for name, values in found.items()}
    if not {"r", "l", "t"} <= columns.keys():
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
