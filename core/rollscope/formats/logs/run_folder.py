"""Reads a run's folder: every log in it, in whatever formats, as one run."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.logs.identity import describe_run
from rollscope.formats.logs.log_formats import FLAGS, LOG_FORMATS, MONITOR, LogFormat, logs_among
from rollscope.formats.logs.monitor import read_evaluation_monitors, read_monitors
from rollscope.formats.logs.names import is_evaluation, with_common_names
from rollscope.formats.logs.run import RunLog, Status
from rollscope.formats.logs.series import ENV_STEPS, Reading, Series

# Logs stop a little short of the budget: the last episodes are never finished, or never evaluated.
_COMPLETE = 0.9
_INTERRUPTED = 0.5
_FLAG_STATES: Mapping[str, Status] = {"COMPLETED": "finished", "CRASH": "crashed", "CRASH.txt": "crashed"}


def read_run_folder(folder: Path, files: Mapping[str, int]) -> tuple[RunLog, list[str]]:
    """The run, and a message for each of its logs that could not be read at all.

    Args:
        files: Each file's time of change, by its path within the folder.
    """
    paths: dict[LogFormat, list[Path]] = defaultdict(list)
    evaluating: list[Path] = []
    for name, kind in logs_among(folder, files).items():
        (evaluating if kind is MONITOR and is_evaluation(name) else paths[kind]).append(folder / name)
    found = {kind: _attempt(partial(kind.read, own)) for kind, own in paths.items() if kind is not MONITOR}
    found[MONITOR] = read_monitors(paths[MONITOR], _merged(found))
    reading = _merged(found)
    reading.merge(read_evaluation_monitors(evaluating))
    run = describe_run(folder, list(files), reading.config)
    status, reason = _status(run, reading.series, {name.lower(): time for name, time in files.items()})
    notes = (*run.notes, *reading.notes)
    run = replace(run, series=reading.series, skipped=reading.skipped, notes=notes)
    return replace(run, status=status, status_reason=reason), reading.problems


def _attempt(read: Callable[[], Reading]) -> Reading:
    try:
        return read()
    except FormatError as error:
        return Reading(problems=[str(error)])


def _merged(found: Mapping[LogFormat, Reading]) -> Reading:
    reading = Reading()
    for each in filter(None, map(found.get, LOG_FORMATS)):
        # Common names are given format by format, so that the most detailed log of a quantity supplies it.
        reading.merge(replace(each, series=with_common_names(each.series)))
    return reading


def _status(run: RunLog, series: Mapping[str, Series], files: Mapping[str, int]) -> tuple[Status, str]:
    if flags := [flag for flag in FLAGS if flag.lower() in files]:
        endings = [flag for flag in flags if flag in _FLAG_STATES]
        flag = max(endings or flags, key=lambda flag: files[flag.lower()])
        return _FLAG_STATES.get(flag, "unfinished"), f"it is flagged {flag}"
    reached = max((each.steps[-1] for each in series.values() if each.unit == ENV_STEPS), default=None)
    if run.budget is None or reached is None:
        return "unknown", ""
    # RL Zoo saves its final model on Ctrl-C too, so that alone does not prove that it finished.
    has_final_model = f"{str(run.task).replace('/', '-')}.zip".lower() in files
    if reached >= run.budget * (_INTERRUPTED if has_final_model else _COMPLETE):
        return "finished", ""
    return "unfinished", f"its log stops at {reached:,.0f} of {run.budget:,.0f} steps"
