"""alfred's `train_recorder.pkl`: a dict from each metric's name to the list of its values."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_FILE_BYTES, read_limited
from rollscope.formats.logs import names
from rollscope.formats.logs.series import ENV_STEPS, Floats, ParsedLog
from rollscope.formats.restricted_pickle import load_pickle
from rollscope.formats.torch_files import tensor_means

_EVALUATION_AXIS = "eval_episodes"
_LARGEST_ENTRY = 1_000_000


def read_recorder(paths: Sequence[Path]) -> ParsedLog:
    """Entries that are arrays, over agents or over episodes, are averaged to one number each."""
    lists = _read_lists(path := paths[0])
    lists.pop("agent_colors", None)
    columns = {name: _numbers(entries) for name, entries in lists.items()}
    parsed = ParsedLog()
    for name, values in columns.items():
        logged = np.array([entry is not None for entry in lists[name]], dtype=bool)  # None is only padding.
        if _is_axis(name) or np.isnan(values).all():
            continue
        steps, unit = _axis(name, logged, columns)
        parsed.add(name, steps[logged], values[logged], path.name, unit)
    return parsed


def read_team_evaluations(path: Path) -> dict[int, Floats]:
    """By training episode, the returns of the evaluation without noise, averaged over the agents."""
    status = path.stat() if path.is_file() else None
    return _team_evaluations(path, status.st_size, status.st_mtime_ns) if status else {}


@lru_cache(maxsize=8)  # Every model of a run asks.
def _team_evaluations(path: Path, *_version: int) -> dict[int, Floats]:
    lists = _read_lists(path)
    tables = lists.get("eval_total_reward_exploit", lists.get("eval_total_reward", ()))
    return {
        int(episode): _numbers(table)
        for episode, table in zip(_numbers(lists.get(_EVALUATION_AXIS, ())), tables, strict=False)
        if np.isfinite(episode) and _is_list(table) and np.isfinite(_mean(table))
    }


def _read_lists(path: Path) -> dict[str, Any]:
    data = read_limited(path, MAX_FILE_BYTES)
    tape = load_pickle(data, source=path, extra=tensor_means(path), keep_unknown=True)
    if not isinstance(tape, Mapping):
        raise FormatError(f"{path} holds a {type(tape).__name__}, not a recorder's dict of lists. Check it.")
    return {str(name): entries for name, entries in tape.items() if _is_list(entries)}


def _is_list(entries: object) -> bool:
    return isinstance(entries, list | tuple) or (isinstance(entries, np.ndarray) and entries.ndim > 0)


def _is_axis(name: str) -> bool:
    return name in (_EVALUATION_AXIS, *names.STEPS, *names.EPISODES)


def _numbers(entries: Any) -> Floats:
    return np.array([entry if type(entry) is float else _mean(entry) for entry in entries], dtype=float)


def _mean(entry: object) -> float:
    # A small pickle can nest one list in itself many times over, and so describe a vast array.
    size, inner = 1, entry
    while isinstance(inner, list | tuple | np.ndarray) and getattr(inner, "shape", True) and len(inner):
        size, inner = size * max(len(inner), 2), inner[0]
        if size > _LARGEST_ENTRY:
            return np.nan
    try:
        values = np.asarray(entry, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return np.nan
    return float(values.mean()) if values.size else np.nan


def _axis(name: str, logged: Any, columns: Mapping[str, Floats]) -> tuple[Floats, str]:
    count = len(logged)
    # The multi-agent form saves between noting an evaluation's episode and its results.
    if name.startswith("eval_") and len(columns.get(_EVALUATION_AXIS, ())) >= max(count, 1):
        return columns[_EVALUATION_AXIS][:count], "episodes"
    aligned = [key for key, values in columns.items() if len(values) == count]
    for wanted, unit in ((names.STEPS, ENV_STEPS), (names.EPISODES, "episodes")):
        if (axis := names.first_of(aligned, wanted)) is not None and not np.isnan(columns[axis]).all():
            # A value that was recorded on its own belongs to the last step recorded before it.
            latest = np.maximum.accumulate(np.where(np.isnan(columns[axis]), 0, np.arange(count)))
            return np.nan_to_num(columns[axis][latest]), unit
    return np.cumsum(logged, dtype=float), "episodes" if name == "total_reward" else "entries"
