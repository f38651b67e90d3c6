"""What a run is: its algorithm, task, seed and hyperparameters, from its configs or else its path."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.configs import read_config
from rollscope.formats.limits import MAX_CONFIG_BYTES, read_limited
from rollscope.formats.logs import names
from rollscope.formats.logs.monitor import monitor_header
from rollscope.formats.logs.path_names import Guess, guess_names
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.run_files import log_format, log_formats
from rollscope.formats.logs.settings import as_setting, flatten, hyperparameters

# Later files win: RL Zoo's config.yml holds what was really used.
_CONFIG_FILES = (
    "args.json",
    "params.json",
    "config.json",
    "args.yaml",
    "args.yml",
    "config.yaml",
    "config.yml",
)


def describe_run(folder: Path, files: Sequence[str], logged: Mapping[str, Any]) -> RunLog:
    """The run without its curves. Only configs and one line of a monitor are read.

    Args:
        files: Paths within the folder.
        logged: Settings that its logs hold.
    """
    config, notes = _read_configs(folder, files)
    config = dict(logged) | config
    algorithm, task, seed = (_said(config, keys) for keys in (names.ALGORITHM, names.TASK, names.SEED))
    if algorithm and (reward := config.get("learned_reward.name")):
        algorithm = f"{algorithm} on {reward}"
    monitors = [name for name in files if name.endswith("monitor.csv")]
    if task is None and monitors:
        task = _said(monitor_header(folder / min(monitors)), ("env_id",))
    stated = Guess(algorithm=algorithm, task=task, seed=int(seed) if seed and seed.isdecimal() else None)
    guess = _guess(folder, files, task)
    guessed = {
        key: value for key, value in vars(guess).items() if vars(stated)[key] is None and value is not None
    }
    budget = as_setting(_said(config, names.BUDGET))
    experiment = re.fullmatch(r"experiment(\d+)", folder.parent.name)
    return RunLog(
        id=str(folder),
        path=str(folder),
        format="+".join(sorted(log_formats(name.rpartition("/")[2] for name in files))),
        **(vars(stated) | guessed),
        guessed=frozenset(guessed),
        storage=folder.parent.parent.name,
        experiment=experiment[1] if experiment else folder.parent.name,
        config=hyperparameters(config),
        budget=budget if isinstance(budget, int | float) and budget > 0 else None,
        notes=tuple(notes),
    )


def describe_folder(folder: Path, logs: Sequence[str] = ()) -> RunLog:
    """As `describe_run`, for a caller that has not listed the folder. `logs` are those further down."""
    with os.scandir(folder) as listing:
        entries = list(listing)
    below = [
        f"{entry.name}/{name}" for entry in entries if entry.is_dir() for name in ("args.yml", "config.yml")
    ]
    configs = [name for name in below if os.access(f"{folder}/{name}", os.F_OK)]
    return describe_run(folder, [*(entry.name for entry in entries), *logs, *configs], {})


def _said(config: Mapping[str, Any], keys: Sequence[str]) -> str | None:
    filled = [key for key, value in config.items() if isinstance(value, str | int | float) and value != ""]
    value = config[key] if (key := names.first_of(filled, keys)) else None
    return None if value in (None, "None") else str(value if isinstance(value, str) else as_setting(value))


def _guess(folder: Path, files: Sequence[str], task: str | None) -> Guess:
    guess = guess_names(folder.parts, task=task)
    # Stable-Baselines3 names the folder of its events after the algorithm.
    inner = [Path(name).parent.name for name in files if log_format(name) == "tensorboard"]
    named = next(
        (name for each in inner if (name := each.rpartition("_")[0]).lower() in names.KNOWN_ALGORITHMS), None
    )
    if named is None or named.lower() in str(guess.algorithm).lower():
        return guess
    return Guess(algorithm=named, task=guess.task, seed=guess.seed)


def _read_configs(folder: Path, files: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    found = [name for name in files if name.rpartition("/")[2] in _CONFIG_FILES]
    config: dict[str, Any] = {}
    notes = []
    for name in sorted(
        found, key=lambda name: ("/" not in name, _CONFIG_FILES.index(name.rpartition("/")[2]))
    ):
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
            json.loads(read_limited(path, MAX_CONFIG_BYTES)) if path.suffix == ".json" else read_config(path)
        )
        if not isinstance(content, dict):
            raise ValueError("it is not a table of settings")
        return flatten(content)
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"{path} cannot be read ({error}), so names come from the path. Repair it."
        ) from error
