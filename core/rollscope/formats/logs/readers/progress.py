"""Logs with a row for each report: `progress.csv` and its kin, Ray's `result.json`, and d3rlpy's files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.logs.readers.table_files import json_rows
from rollscope.formats.logs.series import (
    ENV_STEPS,
    EVAL_RETURN,
    GRADIENT_STEPS,
    TRAIN_RETURN,
    Floats,
    ParsedLog,
    counts_per_row,
)
from rollscope.formats.logs.settings import flatten
from rollscope.formats.tables import open_text, read_header, read_numbers
from rollscope.formats.walk import list_names

_EXPECTED = frozenset((*names.STEPS, *names.ITERATIONS, *names.RETURNS))
_D3RLPY_COLUMNS = ("epoch", "step", "value")
_D3RLPY_RETURNS = {"environment": EVAL_RETURN, "evaluation": EVAL_RETURN, "rollout_return": TRAIN_RETURN}


def is_progress(path: Path) -> bool:
    """People also keep notes in a `progress.txt`, and anything at all in a `log.txt`."""
    wanted = names.RETURNS if path.stem.lower() == "log" else _EXPECTED
    try:
        header = read_header(path, _EXPECTED) if path.suffix.lower() == ".txt" else None
    except FormatError:
        return False
    return header is None or (len(header) > 1 and names.first_of(header, wanted) is not None)


def read_progress(paths: Sequence[Path]) -> ParsedLog:
    parsed = ParsedLog()
    for path in reversed(paths):
        columns, damaged = read_numbers(path, _EXPECTED)
        parsed.skip(damaged, path.name, "cut or garbled row(s)")
        _add_columns(parsed, columns, path.name)
    return parsed


def _add_columns(parsed: ParsedLog, columns: Mapping[str, Floats], source: str) -> None:
    axis, unit = names.find_axis(columns)
    counter, counted = names.find_counter(columns)
    if axis and counter and counts_per_row(columns[axis], columns[counter], counted):
        axis, unit = counter, counted
    for name, values in columns.items():
        if name != axis:
            steps = np.arange(1, len(values) + 1) if axis is None else columns[axis]
            parsed.add(name, steps, values, source, unit or "entries", blanks=True)


def _first_line(path: Path) -> str:
    try:
        with open_text(path) as file:
            return file.readline(1 << 22).strip()
    except FormatError:
        return ""


def is_ray_result(path: Path) -> bool:
    line = _first_line(path)
    return line.startswith("{") and line.endswith("}") and '"training_iteration"' in line


def read_ray_results(paths: Sequence[Path]) -> ParsedLog:
    """Fuller than the `progress.csv` beside it, which lacks whatever the first iteration did not report."""
    parsed, path = ParsedLog(), paths[-1]
    points: dict[str, dict[int, float]] = defaultdict(dict)
    count = damaged = 0
    for row in json_rows(path, nested=True):
        if row is None:
            damaged += 1
            continue
        config = row.pop("config", None)
        if not count and isinstance(config, dict) and not path.with_name("params.json").is_file():
            parsed.config = flatten(config)
        for name, value in flatten(row, joint="/").items():
            if isinstance(value, int | float):
                points[name][count] = value
        count += 1
    parsed.skip(damaged, path.name, "cut or garbled row(s)")
    columns = {name: np.full(count, np.nan) for name in points}
    for name, values in points.items():
        columns[name][[*values]] = [*values.values()]
    _add_columns(parsed, columns, path.name)
    return parsed


def is_d3rlpy_metric(path: Path) -> bool:
    return bool(re.fullmatch(r'("?\d+"?[,;\t] *){2}[^;\t]+', _first_line(path)))


def read_d3rlpy(paths: Sequence[Path]) -> ParsedLog:
    """Each metric has a file of its own name and no header, so those beside the familiar ones count too."""
    parsed, folder = ParsedLog(), paths[0].parent
    files = list_names(folder).files
    is_online = not {"rollout_return.csv", "time_environment_step.csv"}.isdisjoint(files)
    for path in (folder / name for name in files if name.lower().endswith(".csv")):
        if is_d3rlpy_metric(path):
            columns, damaged = read_numbers(path, (), unheaded=_D3RLPY_COLUMNS)
            parsed.skip(damaged, path.name, "cut or garbled row(s)")
            unit = ENV_STEPS if is_online else GRADIENT_STEPS
            parsed.add(path.stem, columns["step"], columns["value"], path.name, unit, blanks=True)
    for own, common in _D3RLPY_RETURNS.items():
        if own in parsed.series:
            parsed.series[common] = parsed.series[own]
    return parsed
