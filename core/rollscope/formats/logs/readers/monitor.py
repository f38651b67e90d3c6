"""`monitor.csv` of Stable-Baselines3 and Baselines: one row per training episode, one file per env."""

import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_METADATA_BYTES, ZIP_ERRORS, read_entry
from rollscope.formats.logs.series import ENV_STEPS, TRAIN_RETURN, Floats, ParsedLog
from rollscope.formats.tables import column_key, open_text, read_numbers
from rollscope.formats.walk import list_folder

_COLUMNS = ("r", "l", "t")
_NAMES = {"r": TRAIN_RETURN, "l": "train_length", "is_success": "train_success"}
_ATARI_SKIP = 4
_POSSIBLE_SKIPS = (1, 4, 2, 3, 5, 6, 8, 10, 16)
# The episodes that are under way when training ends are in no monitor.
_SLACK = 0.15


def monitor_header(path: Path) -> dict[str, Any]:
    """The JSON on the first line, with `t_start` and `env_id`. Empty where it is absent or damaged."""
    try:
        with open_text(path) as file:
            found = re.match(r"#\s*(\{.*\})", file.readline(4096))
        return dict(json.loads(found[1])) if found else {}
    except (FormatError, ValueError, RecursionError):
        return {}


def read_monitors(paths: Sequence[Path], beside: ParsedLog | None = None) -> ParsedLog:
    """Merge a run's episodes in the order in which they ended. Steps are their summed lengths.

    Args:
        beside: The run's other logs, which show how many of the monitor's steps make one of the agent's.
    """
    parsed = ParsedLog()
    files = []
    for path in paths:
        try:
            files.append(_read_episodes(path, parsed))
        except FormatError as error:
            is_new = path.is_file() and not path.stat().st_size
            (parsed.notes if is_new else parsed.problems).append(str(error))
    if not files:
        return parsed
    source = paths[0].name if len(paths) == 1 else "*.monitor.csv"
    names = [name for name in files[0] if all(name in episodes for episodes in files)]
    merged = {name: np.concatenate([episodes[name] for episodes in files]) for name in names}
    ended = merged.pop("t")
    order = np.argsort(ended, kind="stable")
    if len(steps := np.cumsum(merged["l"][order])):
        env = str(monitor_header(paths[0]).get("env_id"))
        steps /= frame_skip(steps[-1], ended.min(), paths[0].parent, env, beside or ParsedLog())
    for name, values in merged.items():
        if name == "r" or np.isfinite(values).any():
            parsed.add(_NAMES.get(name, name), steps, values[order], source, blanks=True)
    return parsed


def read_evaluation_monitors(paths: Sequence[Path]) -> ParsedLog:
    """An evaluation env's monitor knows nothing of training steps, and must not pass for training."""
    parsed = read_monitors(paths)
    parsed.series = {
        name.replace("train_", "eval_monitor_"): replace(
            series, steps=np.arange(1.0, len(series.steps) + 1), unit="episodes"
        )
        for name, series in parsed.series.items()
    }
    return parsed


def _read_episodes(path: Path, parsed: ParsedLog) -> dict[str, Floats]:
    found, damaged = read_numbers(path, _COLUMNS, unheaded=_COLUMNS)
    parsed.skip(damaged, path.name, "cut or garbled row(s)")
    columns = {column_key(name): values for name, values in found.items()}
    if not columns.keys() >= set(_COLUMNS):
        raise FormatError(f"{path} lacks the columns r, l and t, so it was not read. Restore its header.")
    whole = np.isfinite(columns["l"]) & (columns["l"] >= 0) & np.isfinite(columns["t"])
    parsed.skip(int((~whole).sum()), path.name, "row(s) with no length or time")
    columns = {name: values[whole] for name, values in columns.items()}
    # A job that appends to the file starts its clock again from zero.
    clock = columns["t"]
    restarts = np.where(clock[1:] < clock[:-1], clock[:-1], 0)
    start = monitor_header(path).get("t_start")
    columns["t"] = clock + np.cumsum(np.append(0, restarts))[: len(clock)]
    columns["t"] += start if isinstance(start, int | float) else 0
    return columns


def frame_skip(counted: float, first_ended: float, folder: Path, env: str, beside: ParsedLog) -> int:
    """How many of a monitor's steps make one of the agent's: it lies beneath wrappers that repeat actions.

    This is judged by the steps that the trainer itself counted, or else by the env's id.

    Args:
        counted: The sum of the lengths in the monitors of `folder`.
        first_ended: The Unix time at which their first episode ended.
    """
    usual = _ATARI_SKIP if "NoFrameskip" in env else 1
    for least, most in _agent_steps(first_ended, folder, beside):
        for skip in (usual, *_POSSIBLE_SKIPS):
            if least * (1 - _SLACK) <= counted / skip <= most * (1 + _SLACK / 3):
                return skip
    return usual


def _agent_steps(first_ended: float, folder: Path, beside: ParsedLog) -> Iterator[tuple[float, float]]:
    """Ranges in which the agent's count lies, the surest first."""
    restarted = beside.skipped > 0  # Then the trainer may have counted from zero again, unlike the monitor.
    for name in ("rollout/ep_rew_mean", "eprewmean", "eval_length"):
        if (series := beside.series.get(name)) is not None and series.unit == ENV_STEPS and not restarted:
            yield series.steps[-1], series.steps[-1] + np.diff(series.steps, prepend=0).max()
    for place in (folder, folder.parent) if "monitor" in folder.name.lower() else (folder,):
        zips = {
            name: stamp for name, stamp in list_folder(place).files.items() if name[-4:].lower() == ".zip"
        }
        if zips:
            newest = place / max(zips, key=lambda name: zips[name].modified_ns)
            with (
                suppress(FormatError, OSError, KeyError, TypeError, *ZIP_ERRORS),
                zipfile.ZipFile(newest) as saved,
            ):
                data = json.loads(read_entry(saved, "data", MAX_METADATA_BYTES, source=newest))
                # Only a finished `learn` that began before the first episode covers the whole monitor.
                if (
                    data["num_timesteps"] >= data["_total_timesteps"]
                    and data["start_time"] / 1e9 < first_ended
                ):
                    yield data["num_timesteps"], data["num_timesteps"]
