"""Reads the configs in a run's folder, and takes the run's names and settings from them or from its path."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.configs import read_config
from rollscope.formats.limits import MAX_CONFIG_BYTES, read_limited
from rollscope.formats.logs import names
from rollscope.formats.logs.path_names import NEAREST, guess_names, without_stamp
from rollscope.formats.logs.run import STATES, RunLog, Status
from rollscope.formats.logs.settings import as_setting, flatten, hyperparameters

# Later files win: RL Zoo's config.yml holds what was really used.
CONFIG_FILES = (
    "args.json",
    "params.json",
    "variant.json",
    "config.json",
    "hparams.yaml",
    "args.yaml",
    "args.yml",
    "config.yaml",
    "config.yml",
)
_HYDRA = (".hydra/hydra.yaml", ".hydra/config.yaml")
_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_LONGEST_REFERENCE = 200


def has_config(folder: Path) -> bool:
    return any(os.access(f"{folder}/{name}", os.F_OK) for name in (*_HYDRA, *CONFIG_FILES))


def configured_run(run: RunLog, config: Mapping[str, Any]) -> RunLog:
    """The config's algorithm, task and seed come first, then those that the run has, then its `names`."""
    config = dict(config)
    if isinstance(title := config.get("exp_name"), str):
        config["exp_name"] = without_stamp(title)
    algorithm, task, parts = said(config, names.ALGORITHM), _task(config) or run.task, run.names
    if algorithm and task is None and algorithm == config.get("exp_name"):
        # Spinning Up records no env, and an experiment is as often named after that as after its algorithm.
        parts, algorithm = parts if algorithm in parts[-1] else (*parts, algorithm), None
    if algorithm and (reward := config.get("learned_reward.name")):
        algorithm = f"{algorithm} on {reward}"
    stated: dict[str, Any] = {"algorithm": algorithm or run.algorithm, "task": task, "seed": _seed(config)}
    guess = vars(guess_names(parts[-NEAREST:], task=task))
    guessed = {key: guess[key] for key, value in stated.items() if value is None and guess[key] is not None}
    budget = as_setting(said(config, names.BUDGET))
    storage, experiment = ("", "", *run.names)[-3:-1]
    numbered = re.fullmatch(r"experiment(\d+)", experiment)
    return replace(
        run,
        **(stated | guessed),
        guessed=frozenset(guessed),
        names=parts,
        storage=storage.strip("/"),
        experiment=numbered[1] if numbered else experiment.strip("/"),
        config=hyperparameters(config),
        budget=budget if isinstance(budget, int | float) and budget > 0 else None,
    )


def tracked_status(state: str) -> tuple[Status, str]:
    return STATES.get(state.lower(), "unknown"), f"its tracker has it as {state.lower()}" if state else ""


def said(config: Mapping[str, Any], keys: Sequence[str]) -> str | None:
    """The value of the first of these keys that has one. Hydra leaves `???` and `${...}` to be filled in."""
    filled = [
        key
        for key, value in config.items()
        if isinstance(value, str | int | float) and value not in ("", "???") and "${" not in str(value)
    ]
    value = config[key] if (key := names.first_of(filled, keys)) else None
    return None if value in (None, "None") else str(value if isinstance(value, str) else as_setting(value))


def _seed(config: Mapping[str, Any]) -> int | None:
    nested = {str(value) for key, value in config.items() if key.endswith(".seed")}
    seed = said(config, names.SEED) or (nested.pop() if len(nested) == 1 and "seed" not in config else "")
    return int(seed) if seed.isdecimal() else None


def _task(config: Mapping[str, Any]) -> str | None:
    # Spinning Up spells an env that it was handed as `<TimeLimit<HopperEnv<Hopper-v2>>>`.
    printed = (found[1] for key in config if (found := re.match(r"env\.<.*?<([\w/-]+-v\d+)>", key)))
    parts = [said(config, names.TASK_PARTS), said(config, names.TASK) or next(printed, None)]
    return " ".join(dict.fromkeys(filter(None, parts))) or None


def read_configs(folder: Path, files: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Their flat settings, and a note on each that cannot be read. `files` are paths within the folder."""
    found = {name: bare for name in files if (bare := name.rpartition("/")[2].lower()) in CONFIG_FILES}
    hidden = [name for name in _HYDRA if os.path.isfile(f"{folder}/{name}")]  # noqa: PTH113  Never raises.
    config: dict[str, Any] = {}
    notes = []
    for name in hidden + sorted(found, key=lambda name: ("/" not in name, CONFIG_FILES.index(found[name]))):
        try:
            content = _read_config(folder / name)
        except FormatError as error:
            notes.append(str(error))
            continue
        # RL Zoo's `--n-timesteps` overrides the config's budget, and is -1 where it was not given.
        if isinstance(budget := config.get("n_timesteps"), int | float) and budget > 0:
            content.pop("n_timesteps", None)
        config |= content
    kept = (key for key in config if not key.startswith("hyperparams"))
    return {key: _resolved(config[key], config) for key in kept}, notes


def _read_config(path: Path) -> dict[str, Any]:
    try:
        is_json = path.suffix.lower() == ".json"
        content = json.loads(read_limited(path, MAX_CONFIG_BYTES)) if is_json else read_config(path)
        if not isinstance(content, dict):
            raise ValueError("it is not a table of settings")
        flat = flatten(content)
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"{path} cannot be read ({error}), so names come from the path. Repair it."
        ) from error
    if path.name == "hydra.yaml":  # Of Hydra's own settings, only the choice in each config group matters.
        chosen = (re.fullmatch(r"hydra\.runtime\.choices\.(\w+)", key) for key in flat)
        return {f"{found[1]}.choice": flat[found[0]] for found in chosen if found}
    if "json_args.algo._name" in flat:
        return _rllab_names(flat) | flat
    if "_wandb" in content or "wandb_version" in content:
        return flatten({key: each.get("value") for key, each in content.items() if isinstance(each, dict)})
    return flat


def _rllab_names(flat: Mapping[str, Any]) -> dict[str, str]:
    """rllab records classes, and each wrapper holds the next. The innermost is the env, or names it."""
    envs = [key for key in flat if re.fullmatch(r"json_args(\.env)+\.(env)?_name", key)]
    keys = {"algorithm": "json_args.algo._name", "env_name": max(envs, key=len, default="")}
    return {role: str(flat[key]).rpartition(".")[2] for role, key in keys.items() if key}


def _resolved(value: Any, config: Mapping[str, Any]) -> Any:
    """Hydra saves `${env.name}` as it was written. Resolvers, such as `${now:}`, are never run."""
    for _ in range(4):
        if isinstance(value, str) and "${" in value and len(value) < _LONGEST_REFERENCE:
            value = _REFERENCE.sub(lambda found: str(config.get(found[1], found[0])), value)
    return value
