"""Reads a run's folder: every log in it, in whatever formats, as one run."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs.evaluations import read_evaluations
from rollscope.formats.logs.identity import describe_run
from rollscope.formats.logs.monitor import read_monitors
from rollscope.formats.logs.names import with_common_names
from rollscope.formats.logs.progress_csv import read_progress
from rollscope.formats.logs.recorder import read_recorder
from rollscope.formats.logs.run import RunLog, Status
from rollscope.formats.logs.run_files import FLAGS, holds_evaluation, log_format
from rollscope.formats.logs.series import ENV_STEPS, Reading, Series
from rollscope.formats.logs.tensorboard import read_events

# Logs stop a little short of the budget: the last episodes are never finished, or never evaluated.
_COMPLETE = 0.9
_INTERRUPTED = 0.5
_FLAG_STATES: Mapping[str, Status] = {"COMPLETED": "finished", "CRASH": "crashed", "CRASH.txt": "crashed"}


def read_run_folder(folder: Path, files: Mapping[str, int]) -> tuple[RunLog, list[str]]:
    """The run, and a message for each of its logs that could not be read at all.

    Args:
        files: Each file's time of change, by its path within the folder.
    """
    reading, problems = Reading(), []
    for read in _readers(folder, files):
        try:
            found = read()
        except FormatError as error:
            problems.append(str(error))
            continue
        # Common names are given file by file, so that the most detailed log of a quantity supplies it.
        found.series = with_common_names(found.series)
        reading.merge(found)
    run = describe_run(folder, list(files), reading.config)
    status, reason = _status(run, reading.series, files)
    notes = (*run.notes, *reading.notes)
    run = replace(run, series=reading.series, skipped=reading.skipped, notes=notes)
    return replace(run, status=status, status_reason=reason), problems


def _readers(folder: Path, files: Mapping[str, int]) -> list[Callable[[], Reading]]:
    paths = defaultdict(list)
    for name in sorted(files):
        kind = log_format(name.rpartition("/")[2])
        paths["evaluation monitor" if kind == "monitor" and holds_evaluation(name) else kind].append(
            folder / name
        )
    events = sorted(paths["tensorboard"], key=lambda path: path.name)  # Their names start with the time.
    return [
        *(partial(read_evaluations, path) for path in paths["evaluations"]),
        *([partial(read_monitors, paths["monitor"])] if paths["monitor"] else []),
        *(partial(read_recorder, path) for path in paths["alfred"] if path.name not in FLAGS),
        *(partial(read_progress, path) for path in paths["progress"]),
        *([partial(read_events, events)] if events else []),
        *(
            [partial(_read_evaluation_monitors, paths["evaluation monitor"])]
            if paths["evaluation monitor"]
            else []
        ),
    ]


def _read_evaluation_monitors(paths: Sequence[Path]) -> Reading:
    """An evaluation env's monitor knows nothing of training steps, and must not pass for training."""
    reading = read_monitors(paths)
    reading.series = {
        name.replace("train_", "eval_monitor_"): replace(
            series, steps=np.arange(1.0, len(series.steps) + 1), unit="episodes"
        )
        for name, series in reading.series.items()
    }
    return reading


def _status(run: RunLog, series: Mapping[str, Series], files: Mapping[str, int]) -> tuple[Status, str]:
    if flags := [flag for flag in FLAGS if flag in files]:
        endings = [flag for flag in flags if flag in _FLAG_STATES]
        flag = max(endings or flags, key=files.__getitem__)
        return _FLAG_STATES.get(flag, "unfinished"), f"it is flagged {flag}"
    reached = max((each.steps[-1] for each in series.values() if each.unit == ENV_STEPS), default=None)
    if run.budget is None or reached is None:
        return "unknown", ""
    # RL Zoo saves its final model on Ctrl-C too, so that alone does not prove that it finished.
    has_final_model = f"{str(run.task).replace('/', '-')}.zip" in files
    if reached >= run.budget * (_INTERRUPTED if has_final_model else _COMPLETE):
        return "finished", ""
    return "unfinished", f"its log stops at {reached:,.0f} of {run.budget:,.0f} steps"
