"""Which files make up one run, judged by their names alone."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from rollscope.formats.logs.path_names import names_a_seed

FLAGS = ("COMPLETED", "CRASH", "CRASH.txt", "OPENED", "UNHATCHED")
# Folders that hold one kind of a run's output, and are not runs themselves.
_PART = re.compile(
    r"recorders|summaries|events|(tb|tensorboard|monitor|train|training|eval|evaluation|test|csv|log)s?([_-]?(logs?|dir))?",
    re.IGNORECASE,
)
_NUMBERED_EVENTS = re.compile(r"[A-Za-z][A-Za-z0-9]*_\d+")


def log_format(name: str) -> str | None:
    if name.endswith("monitor.csv"):
        return "monitor"
    if "tfevents" in name:
        return "tensorboard"
    if name == "train_recorder.pkl" or name in FLAGS:
        return "alfred"
    return {"evaluations.npz": "evaluations", "progress.csv": "progress"}.get(name)


def log_formats(names: Iterable[str]) -> set[str]:
    return {found for name in names if (found := log_format(name))}


def owning_run(folder: Path, formats: set[str]) -> Path:
    """The run that the logs in `folder` belong to: itself, or the one above `tb/`, `eval/` and the like."""
    run = folder
    if formats == {"tensorboard"} and _is_inside_a_run(folder):
        run = folder.parent
    for _ in range(2):
        if _PART.fullmatch(run.name):
            run = run.parent
    return run


def log_files(run: Path) -> list[str]:
    """The paths, within a run, of all its logs: those in its own folder first."""
    found: list[str] = []
    for folder, subfolders, files in os.walk(run):
        inside = Path(folder).relative_to(run)
        logs = sorted(name for name in files if log_format(name))
        if logs and (not inside.parts or owning_run(Path(folder), log_formats(logs)) == run):
            found += [(inside / name).as_posix() for name in logs]
        parts = (name for name in subfolders if _PART.fullmatch(name) or _NUMBERED_EVENTS.fullmatch(name))
        subfolders[:] = sorted(parts) if len(inside.parts) < 3 else []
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
        return in_part or bool(log_formats(entry.name for entry in parent.iterdir()))
    except OSError:
        return False


def holds_evaluation(name: str) -> bool:
    """Whether a path within a run, such as `eval/0.monitor.csv`, is that of an evaluation env."""
    return bool(re.search(r"(^|[/_.])(eval|evaluation|test)s?[/_.-]", name, re.IGNORECASE))
