"""Reads a run's folder: its logs in whatever formats, and its names and settings from configs or its path."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.configs import read_config
from rollscope.formats.limits import MAX_CONFIG_BYTES, read_limited
from rollscope.formats.logs import names
from rollscope.formats.logs.log_formats import FLAGS, LOG_FORMATS, MONITOR, RunFormat, logs_among
from rollscope.formats.logs.names import is_evaluation, with_common_names
from rollscope.formats.logs.path_names import NEAREST, guess_names
from rollscope.formats.logs.readers.monitor import monitor_header, read_evaluation_monitors, read_monitors
from rollscope.formats.logs.run import RunLog, Status
from rollscope.formats.logs.series import ENV_STEPS, ParsedLog, Series
from rollscope.formats.logs.settings import as_setting, flatten, hyperparameters
from rollscope.formats.walk import list_folder

# Logs stop a little short of the budget: the last episodes are never finished, or never evaluated.
_COMPLETE = 0.9
_INTERRUPTED = 0.5
_FLAG_STATES: Mapping[str, Status] = {"COMPLETED": "finished", "CRASH": "crashed", "CRASH.txt": "crashed"}
# Later files win: RL Zoo's config.yml holds what was really used.
_CONFIG_FILES = (
    "args.json",
    "params.json",
    "variant.json",
    "config.json",
    "args.yaml",
    "args.yml",
    "config.yaml",
    "config.yml",
)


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
    run = describe_run(folder, list(files), parsed.config)
    status, reason = _status(run, parsed.series, {name.lower(): time for name, time in files.items()})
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


def describe_run(folder: Path, files: Sequence[str], logged: Mapping[str, Any]) -> RunLog:
    """The run without its curves. Only configs and one line of a monitor are read.

    Args:
        files: Paths within the folder.
        logged: Settings that its logs hold.
    """
    config, notes = _read_configs(folder, files)
    config = dict(logged) | config
    logs = logs_among(folder, files)
    algorithm, seed = _said(config, names.ALGORITHM), _said(config, names.SEED)
    monitors = [name for name, kind in logs.items() if kind is MONITOR]
    task = _task(config) or (_said(monitor_header(folder / monitors[0]), ("env_id",)) if monitors else None)
    parts = folder.parts
    if algorithm and task is None and algorithm == config.get("exp_name"):
        # Spinning Up records no env, and an experiment is as often named after that as after its algorithm.
        parts, algorithm = parts if algorithm in folder.name else (*parts, algorithm), None
    if algorithm and (reward := config.get("learned_reward.name")):
        algorithm = f"{algorithm} on {reward}"
    stated: dict[str, Any] = {"algorithm": algorithm or _events_algorithm(folder, logs), "task": task}
    stated["seed"] = int(seed) if seed and seed.isdecimal() else None
    guess = vars(guess_names(parts[-NEAREST:], task=task))
    guessed = {key: guess[key] for key, value in stated.items() if value is None and guess[key] is not None}
    budget = as_setting(_said(config, names.BUDGET))
    experiment = re.fullmatch(r"experiment(\d+)", folder.parent.name)
    return RunLog(
        id=str(folder),
        path=str(folder),
        format="+".join(sorted({kind.name for kind in logs.values()})),
        **(stated | guessed),
        guessed=frozenset(guessed),
        names=parts,
        storage=folder.parent.parent.name,
        experiment=experiment[1] if experiment else folder.parent.name,
        config=hyperparameters(config),
        budget=budget if isinstance(budget, int | float) and budget > 0 else None,
        notes=tuple(notes),
    )


def describe_folder(folder: Path, logs: Sequence[str] = ()) -> RunLog:
    """As `describe_run`, for a caller that has not listed the folder. `logs` are those further down."""
    listed = list_folder(folder)
    below = [f"{inner}/{name}" for inner in listed.subfolders for name in ("args.yml", "config.yml")]
    configs = [name for name in below if os.access(f"{folder}/{name}", os.F_OK)]
    return describe_run(folder, [*listed.files, *logs, *configs], {})


def _said(config: Mapping[str, Any], keys: Sequence[str]) -> str | None:
    filled = [key for key, value in config.items() if isinstance(value, str | int | float) and value != ""]
    value = config[key] if (key := names.first_of(filled, keys)) else None
    return None if value in (None, "None") else str(value if isinstance(value, str) else as_setting(value))


def _task(config: Mapping[str, Any]) -> str | None:
    # Spinning Up spells an env that it was handed as `<TimeLimit<HopperEnv<Hopper-v2>>>`.
    printed = (found[1] for key in config if (found := re.match(r"env\.<.*?<([\w/-]+-v\d+)>", key)))
    parts = [_said(config, names.TASK_PARTS), _said(config, names.TASK) or next(printed, None)]
    return " ".join(dict.fromkeys(filter(None, parts))) or None


def _events_algorithm(folder: Path, logs: Mapping[str, RunFormat]) -> str | None:
    """Stable-Baselines3 names the folder of its events after the algorithm. A fuller name above it stands."""
    inner = (Path(name).parent.name.rpartition("_")[0] for name in logs if logs[name].name == "tensorboard")
    named = next((name for name in inner if name.lower() in names.KNOWN_ALGORITHMS), None)
    above = guess_names(folder.parts[-NEAREST:]).algorithm
    return None if named is None or named.lower() in str(above).lower() else named


def _read_configs(folder: Path, files: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    found = {name: bare for name in files if (bare := name.rpartition("/")[2].lower()) in _CONFIG_FILES}
    config: dict[str, Any] = {}
    notes = []
    for name in sorted(found, key=lambda name: ("/" not in name, _CONFIG_FILES.index(found[name]))):
        try:
            content = _read_config(folder / name)
        except FormatError as error:
            notes.append(str(error))
            continue
        # RL Zoo's `--n-timesteps` overrides the config's budget, and is -1 where it was not given.
        if isinstance(budget := config.get("n_timesteps"), int | float) and budget > 0:
            content.pop("n_timesteps", None)
        config |= content
    return {key: value for key, value in config.items() if not key.startswith("hyperparams")}, notes


def _read_config(path: Path) -> dict[str, Any]:
    try:
        content = (
            json.loads(read_limited(path, MAX_CONFIG_BYTES))
            if path.suffix.lower() == ".json"
            else read_config(path)
        )
        if not isinstance(content, dict):
            raise ValueError("it is not a table of settings")
        return flatten(content)
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"{path} cannot be read ({error}), so names come from the path. Repair it."
        ) from error
