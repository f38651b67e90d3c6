"""Runs from a table of results: tidy, or wide over seeds, algorithms, tasks or runs."""

import re
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.logs.frames.columns import (
    Labels,
    as_numbers,
    rising_columns,
    row_groups,
    setting_columns,
)
from rollscope.formats.logs.frames.keys import UNKNOWN_KEY
from rollscope.formats.logs.frames.roles import (
    MOST_UNNUMBERED_SEEDS,
    POSITION,
    Roles,
    find_roles,
    split_download,
    without_prefix,
)
from rollscope.formats.logs.frames.wide import make_tidy
from rollscope.formats.logs.path_names import NEAREST, guess_names, is_made_up
from rollscope.formats.logs.run import STATES, RunLog
from rollscope.formats.logs.series import (
    ENV_STEPS,
    EVAL_RETURN,
    SCORE,
    TRAIN_RETURN,
    Floats,
    ParsedLog,
    Setting,
    counts_per_row,
)
from rollscope.formats.tables import column_key, table_stem
from rollscope.naming_options import CURVE, ROW, NamingOptions

_EARLY = 0.1
_TEAM_MEMBER = re.compile(r"(agent[ _]?)?\d+", re.IGNORECASE)
_TOTALS = ("total", "grand total", "sum", "mean", "average", "std")


def runs_from_frame(
    frame: pd.DataFrame, source: str, parsed: ParsedLog, naming: NamingOptions
) -> list[RunLog]:
    """One run for each algorithm, task, seed and set of hyperparameters. Problems go in `parsed`."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names))
    frame = frame.rename(columns=lambda name: str(name).strip())
    if frame.columns.has_duplicates:
        raise FormatError(f"{source} has two columns of the same name. Rename or remove one.")
    if frame.empty:
        raise FormatError(f"{source} has no rows of values. Export it again.")
    frame = _with_roles(without_totals(frame, source, parsed), source, naming)
    if POSITION in frame.columns:
        raise FormatError(
            f"{source} has lists of numbers, which may be the scores of seeds or the points of curves. "
            f"Say which with --column seed={POSITION} or --column step={POSITION}."
        )
    frame, roles = make_tidy(_without_training(frame, source, parsed), source, naming.names_are)
    if frame.empty:
        raise FormatError(f"{source} has no score for any run. Fill in its cells.")
    path = (*PurePath(source).parent.parts, split_download(table_stem(source))[0])
    labels = {name: Labels.of(frame[name], as_text=name != roles.seed) for name in roles.labels}
    numbers = {name: values for name in roles.others if (values := as_numbers(frame[name])) is not None}
    identity = [
        name for name in (roles.algorithm, roles.task, roles.task_part, roles.seed, roles.run) if name
    ]
    steps = None if roles.step is None else as_numbers(frame[roles.step])
    if steps is None:
        roles, steps = _find_progress(source, roles, numbers, [labels[name] for name in identity], len(frame))
    elif (counter := names.find_counter(numbers))[0] is not None:
        rows = max(row_groups([labels[name] for name in identity], len(frame)), key=len)
        if counts_per_row(steps[rows], numbers[counter[0]][rows], counter[1]):
            others = tuple(name for name in roles.others if name != counter[0])
            roles = replace(roles, step=counter[0], unit=counter[1], others=others)
            steps = numbers.pop(counter[0])
    # A name of its own for each row is a row number, or hides which settings tell the rows apart.
    is_unique = roles.run and roles.seed and len(labels[roles.run].values) == len(frame)
    telling = [name for name in identity if not (is_unique and name == roles.run)]
    identity = identity if steps is None else telling
    settings = setting_columns(frame, roles, [labels[name] for name in telling], numbers, steps)
    _check_settings(source, roles, settings, naming)
    metrics = {name: values for name, values in numbers.items() if name not in settings}
    if not metrics:
        raise FormatError(f"{source} has no column of numbers to score. Add one named 'score'.")

    keys = [*(labels[name] for name in identity), *settings.values()]
    if steps is None and roles.seed is None and roles.run is None:
        if max(map(len, row_groups(keys, len(frame)))) > MOST_UNNUMBERED_SEEDS:
            raise FormatError(
                f"{source} has no seed or step column, and its {len(frame):,} rows may be runs or the points "
                f"of a curve. Say which with --column seed={ROW} or --column step={ROW}."
            )
        parsed.notes.append(f"{source} has no seed column, so each row counts as one training run.")
        keys.append(Labels(np.arange(len(frame)), []))
    # Totals, footnotes and merged cells leave a name blank that other rows have.
    blanks = [labels[name].blank for name in identity]
    unnamed = np.any([np.zeros(len(frame), bool), *(blank for blank in blanks if not blank.all())], axis=0)
    parsed.skip(int(unnamed.sum()), source, f"row(s) with an empty {' or '.join(identity)}")

    scores = [values for name, values in metrics.items() if names.is_score(name)]
    drawn, has_stray_rows, given_up = scores or [*metrics.values()], bool(parsed.notes), 0
    runs: list[RunLog] = []
    for rows in row_groups(keys, len(frame)):
        if not unnamed[rows[0]]:
            if curves := [] if steps is None or roles.metric else _stacked_curves(rows, steps, drawn):
                # Short ones are tries that were given up, unless titles stand between them.
                if has_stray_rows or 2 * len(curves[1]) > len(curves[0]):
                    raise FormatError(
                        f"{source} holds {len(curves):,} curves under one name: its {roles.step} column goes "
                        "back to the start, and no column is known to tell them apart. Name one with "
                        "--column task=NAME or --column seed=NAME. If they are seeds, say "
                        f"--column seed={CURVE}."
                    )
                given_up += len(rows) - len(curves[0])
                rows = curves[0]
            said = {name: column.at(rows[-1]) for name, column in labels.items()}
            if "path" in frame.columns:  # Our own export says where each run came from.
                said["path"] = str(frame["path"].iloc[rows[0]])
            config = {without_prefix(name): column.at(rows[0]) for name, column in settings.items()}
            own = _read_rows(rows, metrics, steps, roles, labels, PurePath(source).name)
            run = _with_names(_run(source, roles, said, config, own, len(runs)), path, roles, said)
            is_lost = bool(scores) and all(np.isinf(values[rows]).all() for values in scores)
            runs.append(replace(run, status="diverged") if is_lost else run)
    parsed.skip(given_up, source, "row(s) of short tries at a seed that also has a full curve")
    return runs


def _stacked_curves(rows: Any, steps: Floats, scores: list[Floats]) -> list[Any]:
    """The rows of each different curve, where a run's steps go back to their start."""
    for values in scores:
        own = rows[np.isfinite(steps[rows]) & ~np.isnan(values[rows])]
        x = steps[own]
        starts = np.flatnonzero(x[1:] < x[:-1]) + 1
        if len(starts) and (x[starts] <= x.min() + _EARLY * np.ptp(x)).all():
            curves = np.split(own, starts)
            overlap = all(len(curve) > 1 and steps[curve[-1]] > x[0] for curve in curves)
            if overlap and len({values[curve].tobytes() for curve in curves}) > 1:
                return sorted(curves, key=len, reverse=True)
    return []


def _with_roles(frame: pd.DataFrame, source: str, naming: NamingOptions) -> pd.DataFrame:
    """The user's columns under the names of their roles, and without any that would take those roles."""
    agent = names.first_of(frame.columns, ("agent",))
    if agent and all(_TEAM_MEMBER.fullmatch(str(name)) for name in frame[agent].unique()):
        frame = frame.drop(columns=agent)
    told: dict[str, Any] = {}
    for role, wanted in naming.columns.items():
        if (column := names.first_of(frame.columns, [column_key(wanted)])) is not None:
            told["entry" if (role, column) == ("step", POSITION) else role] = frame[column]
            frame = frame.drop(columns=column)
        elif wanted == ROW:
            told["entry" if role == "step" else role] = np.arange(1, len(frame) + 1)
        elif wanted == CURVE and (roles := find_roles(list(frame.columns))).step:
            owners = [frame[name] for name in roles.labels] or np.zeros(len(frame))
            steps = pd.to_numeric(frame[roles.step], errors="coerce").groupby(owners, dropna=False)
            told[role] = (steps.diff() < 0).groupby(owners, dropna=False).cumsum() + 1
        else:
            raise FormatError(
                f"{source} has no column '{wanted}'. Choose from: {', '.join(frame.columns[:20])}."
            )
    for role in naming.columns:
        while (column := getattr(find_roles(list(frame.columns)), role)) is not None:
            frame = frame.drop(columns=column)
    return frame.assign(**told) if told else frame


def _find_progress(
    source: str, roles: Roles, numbers: dict[str, Floats], identity: list[Labels], size: int
) -> tuple[Roles, Floats | None]:
    """With no step column by name: rows that share a run may be its episodes, or the points of its curve."""
    if not identity and guess_names((table_stem(source),)).seed is not None:
        return replace(roles, step=ROW, unit="entries"), np.arange(1.0, size + 1)
    others = {
        name: values for name, values in numbers.items() if not names.is_score(name) and name != "Unnamed: 0"
    }
    if len(numbers) < 2 or not (rising := rising_columns(others, identity, size)):
        return roles, None
    if (step := next((name for name in rising if re.search("step|frame", name, re.I)), None)) is None:
        raise FormatError(
            f"{source} has no step column, yet {', '.join(rising[:4])} only ever rises within a run. "
            f"If the rows are curves, say so with --column step='{rising[0]}'. If they are episodes, "
            "remove that column."
        )
    others_left = tuple(name for name in roles.others if name != step)
    return replace(roles, step=step, unit=ENV_STEPS, others=others_left), numbers.pop(step)


def _check_settings(source: str, roles: Roles, settings: dict[str, Labels], naming: NamingOptions) -> None:
    """Runs that differ in a setting compete, which tasks under an unfamiliar heading must not."""
    if roles.task or roles.task_part or naming.names_are == "algorithms":
        return
    for name, column in settings.items():
        texts = [value for value in column.values if isinstance(value, str)]
        is_config = without_prefix(name) != name and not any(guess_names((text,)).task for text in texts)
        if len(texts) > 1 and (name.startswith(UNKNOWN_KEY) or not is_config):
            raise FormatError(
                f"{source} has no task column, yet {name} holds {', '.join(texts[:3])}. If those are its "
                f"tasks, say so with --column task='{name}'. If they compete, say --names-are algorithms."
            )


def _without_training(frame: pd.DataFrame, source: str, parsed: ParsedLog) -> pd.DataFrame:
    """Where a column says whether each row is of training or of evaluation, the two are not rivals."""
    for name in find_roles(list(frame.columns)).others:
        if frame[name].dtype.kind == "O" and len(kinds := (labels := Labels.of(frame[name])).values) == 2:
            evaluating = [names.is_evaluation(str(kind)) for kind in kinds]
            if any(evaluating) and any(column_key(str(kind)) in ("train", "training") for kind in kinds):
                parsed.notes.append(
                    f"{source}: the rows whose {name} is {kinds[evaluating.index(True)]} are scored."
                )
                return frame.take(np.flatnonzero(np.array(evaluating)[labels.codes])).drop(columns=name)
    return frame


def without_totals(frame: pd.DataFrame, source: str, parsed: ParsedLog) -> pd.DataFrame:
    """A spreadsheet's closing rows, which sum up the others."""
    first = [str(cell).strip(" :").lower() for cell in frame.iloc[-len(_TOTALS) :, 0]]
    count = len(list(takewhile(lambda cell: cell in _TOTALS and first.count(cell) == 1, reversed(first))))
    parsed.skip(count, source, "closing row(s) of totals")
    return frame.iloc[: len(frame) - count]


def _read_rows(
    rows: Any,
    metrics: dict[str, Floats],
    steps: Floats | None,
    roles: Roles,
    labels: dict[str, Labels],
    source: str,
) -> ParsedLog:
    parsed = ParsedLog()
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
        if steps is None or x is None:
            _add_final(parsed, name, y[~np.isnan(y)] if len(metrics) > 1 else y, source)
        else:
            if len(metrics) == 1:
                parsed.skip(int(np.isnan(y).sum()), source, f"row(s) with no {name}")
            _add_curve(parsed, name, x if own is rows else steps[own], y, roles.unit, source)
    return parsed


def _add_final(parsed: ParsedLog, name: str, values: Floats, source: str) -> None:
    finite = values[np.isfinite(values)]
    parsed.skip(len(values) - len(finite), source, f"empty or non-finite value(s) of {name}")
    if len(finite) > 1 and names.is_score(name):
        parsed.notes.append(f"{source}: rows that share a seed were averaged, and count as one run.")
    if len(finite):
        parsed.add(name, [0], [finite.mean()], source, unit="")


def _add_curve(parsed: ParsedLog, name: str, x: Floats, y: Floats, unit: str, source: str) -> None:
    # A table's rows may be in any order. Rows at one step are that step's episodes.
    if not (x[1:] > x[:-1]).all():
        filled = ~np.isnan(y)
        x, which = np.unique(x, return_inverse=True)
        with np.errstate(invalid="ignore"):
            y = np.bincount(which, np.where(filled, y, 0)) / np.bincount(which, filled)
    parsed.add(name, x, y, source, unit, blanks=True)


def _run(
    source: str,
    roles: Roles,
    said: dict[str, Setting],
    config: dict[str, Setting],
    parsed: ParsedLog,
    position: int,
) -> RunLog:
    algorithm, task, seed, name, state = (
        said.get(role or "") for role in (roles.algorithm, roles.task, roles.seed, roles.run, roles.state)
    )
    task = " ".join(str(part) for part in (said.get(roles.task_part or ""), task) if part is not None) or None
    series = dict(parsed.series)
    if (score := names.first_of(series, names.SCORES)) is not None:
        series.setdefault(SCORE, series[score])
    series = names.with_common_names(series)
    if roles.step and TRAIN_RETURN in series and names.is_evaluation(table_stem(source)):
        series.setdefault(EVAL_RETURN, series.pop(TRAIN_RETURN))
    places = {
        key: config.pop(found, None)
        for key in ("storage", "experiment")
        if (found := names.first_of(config, (key,)))
    }
    parts = [algorithm, task, seed, name, *places.values(), *config.values()]
    digits = re.fullmatch(r"(?:[A-Za-z]*[ _]?)(-?\d+)", str(seed))
    return RunLog(
        id=f"{source}#"
        + "/".join(
            str(part) for part in (*parts, position if seed is name is None else None) if part is not None
        ),
        path=source,
        format="table",
        algorithm=None if algorithm is None else str(algorithm),
        task=task,
        seed=int(digits[1]) if digits else None,
        storage=str(places.get("storage") or source.rpartition("/")[2]),
        experiment=None if places.get("experiment") is None else str(places["experiment"]),
        config=config,
        also_at=(str(said["path"]),) if "path" in said else (),
        status=STATES.get(str(state).lower(), "unknown"),
        status_reason="" if state is None else f"the table says '{state}'",
        series=series,
        skipped=parsed.skipped,
        notes=tuple(parsed.notes),
    )


def _with_names(run: RunLog, path: tuple[str, ...], roles: Roles, said: dict[str, Setting]) -> RunLog:
    """What the columns leave open may be in the run's name, or in the file's."""
    name = str(said.get(roles.run or "") or "")
    is_blank = name.isdigit() or (bool(roles.seed) and is_made_up(name))
    parts = (*path, name) if name and not is_blank else path
    # A number in the file's name is a seed only where the file holds one curve of each algorithm.
    guess = guess_names(parts[-1:] if name else parts[-NEAREST:])
    if roles.seed or guess.seed is None or (is_blank if name else not roles.step):
        return replace(run, names=parts)
    return replace(run, names=parts, seed=guess.seed, guessed=frozenset({"seed"}))
