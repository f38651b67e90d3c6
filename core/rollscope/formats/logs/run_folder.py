"""Reads a run's folder: its logs in whatever formats, and its names and settings from configs or its path."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.logs.log_formats import FLAGS, LOG_FORMATS, MONITOR, RunFormat, logs_among
from rollscope.formats.logs.names import is_evaluation, with_common_names
from rollscope.formats.logs.path_names import (
    MLFLOW_RUN,
    NEAREST,
    RAY_TRIAL,
    WANDB_RUN,
    guess_names,
    tracked_names,
)
from rollscope.formats.logs.readers.monitor import monitor_header, read_evaluation_monitors, read_monitors
from rollscope.formats.logs.run import RunLog, Status
from rollscope.formats.logs.run_config import configured_run, read_configs, said, tracked_status
from rollscope.formats.logs.series import ENV_STEPS, ParsedLog
from rollscope.formats.walk import list_folder

# Logs stop a little short of the budget: the last episodes are never finished, or never evaluated.
_COMPLETE = 0.9
_INTERRUPTED = 0.5
_FLAG_STATES: Mapping[str, Status] = {"COMPLETED": "finished", "CRASH": "crashed", "CRASH.txt": "crashed"}


def read_run_folder(folder: Path, files: Mapping[str, int]) -> tuple[RunLog, list[str]]:
    """The run, and a message for each of its logs that could not be read at all.

    Args:
        files: Each file's time of change, by its path within the folder.
    """
    paths: dict[RunFormat, list[Path]] = defaultdict(list)
    evaluating: list[Path] = []
    for name, kind in logs_among(folder, files).items():
        (evaluating if kind is MONITOR and is_evaluation(name) else paths[kind]).append(folder / name)
    found = {kind: _attempt(partial(kind.read, own)) for kind, own in paths.items() if kind is not MONITOR}
    found[MONITOR] = read_monitors(paths[MONITOR], _merged(found))
    parsed = _merged(found)
    parsed.merge(read_evaluation_monitors(evaluating))
    run = describe_run(folder, list(files), parsed)
    status, reason = _status(run, parsed, {name.lower(): time for name, time in files.items()})
    notes = (*run.notes, *parsed.notes)
    run = replace(run, series=parsed.series, skipped=parsed.skipped, notes=notes)
    return replace(run, status=status, status_reason=reason), parsed.problems


def _attempt(read: Callable[[], ParsedLog]) -> ParsedLog:
    try:
        return read()
    except FormatError as error:
        return ParsedLog(problems=[str(error)])


def _merged(found: Mapping[RunFormat, ParsedLog]) -> ParsedLog:
    parsed = ParsedLog()
    for each in (found[kind] for kind in sorted(found, key=LOG_FORMATS.index)):
        # Common names are given format by format, so that the most detailed log of a quantity supplies it.
        parsed.merge(replace(each, series=with_common_names(each.series)))
    return parsed


def _status(run: RunLog, parsed: ParsedLog, files: Mapping[str, int]) -> tuple[Status, str]:
    if flags := [flag for flag in FLAGS if flag.lower() in files]:
        endings = [flag for flag in flags if flag in _FLAG_STATES]
        flag = max(endings or flags, key=lambda flag: files[flag.lower()])
        return _FLAG_STATES.get(flag, "unfinished"), f"it is flagged {flag}"
    if parsed.state:
        return tracked_status(parsed.state)
    reached = max((each.steps[-1] for each in parsed.series.values() if each.unit == ENV_STEPS), default=None)
    if run.budget is None or reached is None:
        return "unknown", ""
    # RL Zoo saves its final model on Ctrl-C too, so that alone does not prove that it finished.
    has_final_model = f"{str(run.task).replace('/', '-')}.zip".lower() in files
    if reached >= run.budget * (_INTERRUPTED if has_final_model else _COMPLETE):
        return "finished", ""
    return "unfinished", f"its log stops at {reached:,.0f} of {run.budget:,.0f} steps"


def describe_run(folder: Path, files: Sequence[str], logged: ParsedLog) -> RunLog:
    """The run without its curves. Only configs and one line of a monitor are read.

    Args:
        files: Paths within the folder.
        logged: Its logs, which may hold settings and names.
    """
    config, notes = read_configs(folder, files)
    config = logged.config | config
    # rlkit ends a folder's name with the seed, or with 0 where it was given none.
    if ending := re.search(r"_\d{4}--s-([1-9]\d*)$", folder.name):
        config.setdefault("seed", ending[1])
    logs = logs_among(folder, files)
    monitor = next((name for name, kind in logs.items() if kind is MONITOR), None)
    run = RunLog(
        id=str(folder),
        path=str(folder),
        format="+".join(sorted({kind.name for kind in logs.values()})),
        algorithm=_ray_algorithm(folder, config) or _events_algorithm(folder, logs),
        task=said(monitor_header(folder / monitor), ("env_id",)) if monitor else None,
        names=_names(folder, files, logged.titles),
        notes=tuple(notes),
    )
    return configured_run(run, config)


def describe_folder(folder: Path, logs: Sequence[str] = ()) -> RunLog:
    """As `describe_run`, for a caller that has not listed the folder. `logs` are those further down."""
    listed = list_folder(folder)
    below = [f"{inner}/{name}" for inner in listed.subfolders for name in ("args.yml", "config.yml")]
    configs = [name for name in below if os.access(f"{folder}/{name}", os.F_OK)]
    return describe_run(folder, [*listed.files, *logs, *configs], ParsedLog())


def _names(folder: Path, files: Sequence[str], titles: tuple[str, ...]) -> tuple[str, ...]:
    """The run's path, without the ids that trackers and Ray put in it."""
    if WANDB_RUN.fullmatch(folder.name):
        return tracked_names(folder.parent.parts, titles)
    if MLFLOW_RUN.fullmatch(folder.name) and "meta.yaml" in files:
        return tracked_names(folder.parent.parent.parts, titles)
    trial = RAY_TRIAL.fullmatch(folder.name)
    if trial and (
        "result.json" in files or "params.pkl" in files or (trial["id"] and "params.json" in files)
    ):
        return (*folder.parent.parts, trial["name"], "run")
    return folder.parts


def _ray_algorithm(folder: Path, config: Mapping[str, Any]) -> str | None:
    """Ray names a trial after its algorithm and its env."""
    trial, env = RAY_TRIAL.fullmatch(folder.name), re.sub("[/:]", "_", f"_{config.get('env')}")
    return trial["name"].removesuffix(env) if trial and trial["name"].endswith(env) else None


def _events_algorithm(folder: Path, logs: Mapping[str, RunFormat]) -> str | None:
    """Stable-Baselines3 names the folder of its events after the algorithm. A fuller name above it stands."""
    inner = (Path(name).parent.name.rpartition("_")[0] for name in logs if logs[name].name == "tensorboard")
    named = next((name for name in inner if name.lower() in names.KNOWN_ALGORITHMS), None)
    above = guess_names(folder.parts[-NEAREST:]).algorithm
    return None if named is None or named.lower() in str(above).lower() else named
