"""Which files make up one run."""

import os
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from rollscope.formats.logs.log_formats import RunFormat, logs_among
from rollscope.formats.logs.path_names import MLFLOW_RUN, WANDB_RUN, names_a_seed
from rollscope.formats.walk import list_folder

# Folders that hold one kind of a run's output, and are not runs themselves.
_PART = re.compile(
    r"recorders|summaries|events|(tb|tensorboard|monitor|train|training|eval|evaluation|test|csv|log)s?([_-]?(logs?|dir))?",
    re.IGNORECASE,
)
_UPLOADS = {"files": WANDB_RUN, "artifacts": MLFLOW_RUN}
"""Where a tracker keeps copies of its run's other logs."""
_NUMBERED_EVENTS = re.compile(r"[A-Za-z][A-Za-z0-9]*_\d+")


def owning_run(folder: Path, logs: Mapping[str, RunFormat]) -> Path:
    """The run that the logs in `folder` belong to: itself, or the one above `tb/`, `eval/` and the like."""
    for at, name in enumerate(parts := folder.parts):
        if name in _UPLOADS and at and _UPLOADS[name].fullmatch(parts[at - 1]):
            return Path(*parts[:at])
    run = folder
    if {each.name for each in logs.values()} == {"tensorboard"} and _is_inside_a_run(folder):
        run = folder.parent
    for _ in range(2):
        if _PART.fullmatch(run.name):
            run = run.parent
    return run


def log_files(run: Path, inside: str = "") -> list[str]:
    """The paths, within a run, of all its logs: those in its own folder first."""
    folder = list_folder(run / inside)
    logs = logs_among(folder.path, folder.files)
    found = [inside + name for name in logs] if not inside or owning_run(folder.path, logs) == run else []
    for name in folder.subfolders if inside.count("/") < 3 else ():
        if name in _UPLOADS or _PART.fullmatch(name) or _NUMBERED_EVENTS.fullmatch(name):
            found += log_files(run, f"{inside}{name}/")
    return found


def _is_inside_a_run(folder: Path) -> bool:
    """Stable-Baselines3 puts events in `PPO_1`, `PPO_2`...: the tries of one run, or several runs."""
    if not _NUMBERED_EVENTS.fullmatch(folder.name) or names_a_seed(folder.name):
        return False
    parent = folder.parent
    in_part = bool(_PART.fullmatch(parent.name))
    if names_a_seed(parent.parent.name if in_part else parent.name):
        return True
    try:
        with os.scandir(parent) as entries:
            numbered = (entry for entry in entries if _NUMBERED_EVENTS.fullmatch(entry.name))
            if len(list(islice(numbered, 2))) > 1:
                return False
        return in_part or bool(logs_among(parent, list_folder(parent).files))
    except OSError:
        return False
