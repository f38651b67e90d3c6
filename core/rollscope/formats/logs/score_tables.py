"""Runs from a table of results: tidy, or wide over seeds, algorithms, tasks or runs."""

import re
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.logs.frame_columns import Labels, as_numbers, row_groups, setting_columns
from rollscope.formats.logs.path_names import guess_names
from rollscope.formats.logs.run import RunLog, Status
from rollscope.formats.logs.score_columns import Roles, find_roles, is_score, without_prefix
from rollscope.formats.logs.series import SCORE, Floats, Reading, Setting
from rollscope.formats.logs.wide_tables import make_tidy

_TOTALS = ("total", "grand total", "sum", "mean", "average", "std")
_STATES: dict[str, Status] = {
    **dict.fromkeys(("finished", "completed", "done"), "finished"),
    **dict.fromkeys(("crashed", "crash", "failed", "killed"), "crashed"),
    **dict.fromkeys(("running", "opened", "unhatched", "pending", "unfinished"), "unfinished"),
}


def runs_from_frame(frame: pd.DataFrame, source: str, reading: Reading) -> list[RunLog]:
    """One run for each algorithm, task, seed and set of hyperparameters. Problems go in `reading`."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names))
    frame = frame.rename(columns=lambda name: str(name).strip())
    if frame.columns.has_duplicates:
        raise FormatError(f"{source} has two columns of the same name. Rename or remove one.")
    if frame.empty:
        raise FormatError(f"{source} has no rows of values. Export it again.")
    frame = make_tidy(_without_totals(frame, source, reading), source)
    if frame.empty:
        raise FormatError(f"{source} has no score for any run. Fill in its cells.")
    roles = find_roles(list(frame.columns))
    labels = {name: Labels.of(frame[name], as_text=name != roles.seed) for name in roles.labels}
    numbers = {name: values for name in roles.others if (values := as_numbers(frame[name])) is not None}
    identity = [name for name in (roles.algorithm, roles.task, roles.seed, roles.run) if name]
    steps = None if roles.step is None else as_numbers(frame[roles.step])
    if steps is not None and roles.run and roles.seed and len(labels[roles.run].values) == len(frame):
        identity.remove(roles.run)  # A row number, not a run's name.
    settings = setting_columns(frame, roles, [labels[name] for name in identity], numbers, steps)
    metrics = {name: values for name, values in numbers.items() if name not in settings}
    if not metrics:
        raise FormatError(f"{source} has no column of numbers to score. Add one named 'score'.")

    keys = [*(labels[name] for name in identity), *settings.values()]
    if steps is None and roles.seed is None and roles.run is None:
        reading.notes.append(f"{source} has no seed column, so each row counts as one training run.")
        keys.append(Labels(np.arange(len(frame)), []))
    # Totals, footnotes and merged cells leave a name blank that other rows have.
    blanks = [labels[name].blank for name in identity]
    unnamed = np.any([np.zeros(len(frame), bool), *(blank for blank in blanks if not blank.all())], axis=0)
    reading.skip(int(unnamed.sum()), source, f"row(s) with an empty {' or '.join(identity)}")

    runs: list[RunLog] = []
    for rows in row_groups(keys, len(frame)):
        if not unnamed[rows[0]]:
            said = {name: column.at(rows[-1]) for name, column in labels.items()}
            config = {without_prefix(name): column.at(rows[0]) for name, column in settings.items()}
            own = _read_rows(
                rows, metrics, steps, roles, labels, source.replace("\\", "/").rpartition("/")[2]
            )
            runs.append(_run(source, roles, said, config, own, position=len(runs)))
    return runs


def _without_totals(frame: pd.DataFrame, source: str, reading: Reading) -> pd.DataFrame:
    """A spreadsheet's closing rows, which sum up the others."""
    first = [str(cell).strip(" :").lower() for cell in frame.iloc[-len(_TOTALS) :, 0]]
    count = len(list(takewhile(lambda cell: cell in _TOTALS and first.count(cell) == 1, reversed(first))))
    reading.skip(count, source, "closing row(s) of totals")
    return frame.iloc[: len(frame) - count]


def _read_rows(
    rows: Any,
    metrics: dict[str, Floats],
    steps: Floats | None,
    roles: Roles,
    labels: dict[str, Labels],
    source: str,
) -> Reading:
    reading = Reading()
    parts = [(name, rows, values) for name, values in metrics.items()]
    if roles.metric is not None:
        tags, values = (
            labels[roles.metric],
            metrics[names.first_of(metrics, names.SCORES) or next(iter(metrics))],
        )
        codes = tags.codes[rows]
        parts = [(str(tags.values[code]), rows[codes == code], values) for code in np.unique(codes)]
    x = None if steps is None else steps[rows]
    for name, own, values in parts:
        y = values[own]
        # With several metrics, a row need not hold them all.
        logged = ~np.isnan(y) if len(metrics) > 1 else slice(None)
        if steps is None or x is None:
            _add_final(reading, name, y[logged], source)
        else:
            _add_curve(
                reading, name, (x if own is rows else steps[own])[logged], y[logged], roles.unit, source
            )
    return reading


def _add_final(reading: Reading, name: str, values: Floats, source: str) -> None:
    finite = values[np.isfinite(values)]
    reading.skip(len(values) - len(finite), source, f"empty or non-finite value(s) of {name}")
    if len(finite) > 1 and is_score(name):
        reading.notes.append(f"{source}: rows that share a seed were averaged, and count as one run.")
    if len(finite):
        reading.add(name, [0], [finite.mean()], source, unit="")


def _add_curve(reading: Reading, name: str, x: Floats, y: Floats, unit: str, source: str) -> None:
    # A table's rows may be in any order. Rows at one step are that step's episodes.
    if np.isfinite(x).all() and np.isfinite(y).all() and (x[1:] > x[:-1]).all():
        reading.add(name, x, y, source, unit)
        return
    finite = np.isfinite(x) & np.isfinite(y)
    reading.skip(int((~finite).sum()), source, f"row(s) with no step or no {name}")
    distinct, which = np.unique(x[finite], return_inverse=True)
    reading.add(name, distinct, np.bincount(which, y[finite]) / np.bincount(which), source, unit)


def _run(
    source: str,
    roles: Roles,
    said: dict[str, Setting],
    config: dict[str, Setting],
    reading: Reading,
    position: int,
) -> RunLog:
    algorithm, task, seed, name, state = (
        said.get(role or "") for role in (roles.algorithm, roles.task, roles.seed, roles.run, roles.state)
    )
    series = dict(reading.series)
    if (score := names.first_of(series, names.SCORES)) is not None:
        series.setdefault(SCORE, series[score])
    places = {
        key: config.pop(found, None)
        for key in ("storage", "experiment")
        if (found := names.first_of(config, (key,)))
    }
    parts = [algorithm, task, seed, name, *places.values(), *config.values()]
    digits = re.fullmatch(r"(?:[A-Za-z]*[ _]?)(-?\d+)", str(seed))
    run = RunLog(
        id=f"{source}#"
        + "/".join(
            str(part) for part in (*parts, position if seed is name is None else None) if part is not None
        ),
        path=source,
        format="table",
        algorithm=None if algorithm is None else str(algorithm),
        task=None if task is None else str(task),
        seed=int(digits[1]) if digits else None,
        storage=str(places.get("storage") or source.rpartition("/")[2]),
        experiment=None if places.get("experiment") is None else str(places["experiment"]),
        config=config,
        status=_STATES.get(str(state).lower(), "unknown"),
        status_reason="" if state is None else f"the table says '{state}'",
        series=names.with_common_names(series),
        skipped=reading.skipped,
        notes=tuple(reading.notes),
    )
    if not isinstance(name, str) or name.isdigit():
        return run
    guess = guess_names([name], task=run.task)
    missing = {
        key: value for key, value in vars(guess).items() if value is not None and getattr(run, key) is None
    }
    return replace(run, **missing, guessed=frozenset(missing))
