"""What the files around a checkpoint say about the run that wrote it."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.configs import read_config
from rollscope.formats.limits import MAX_FILE_BYTES, open_limited, whole_number
from rollscope.formats.walk import Names, list_names

CHECKPOINT_FOLDER = re.compile(r"checkpoints?|ckpts?|best(_models?)?|(saved_)?models?|eval", re.IGNORECASE)
"""Subfolders that hold a run's checkpoints, and are not runs themselves."""
_CONFIGS = ("args.yml", "config.yml")
_ZOO_KEYS = {"policy", "n_timesteps", "env_wrapper", "vec_env_wrapper", "normalize", "frame_stack"}
_MOST_SUBFOLDERS = 8
_FIRST_EVENTS_BYTES = 8192


@dataclass(frozen=True, kw_only=True)
class Run:
    root: Path
    config_folder: Path | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """RL Zoo's args.yml."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """RL Zoo's config.yml."""
    env: str | None = None
    env_source: str = ""
    seed: int | None = None
    problem: str | None = None
    """Why a config that is there cannot be read."""

    @property
    def is_recorded(self) -> bool:
        """RL Zoo wrote its config, which therefore names every wrapper."""
        return bool(self.arguments and self.config) or "n_timesteps" in self.config


def find_run(folder: Path, listing: Names | None = None) -> Run:
    """The run of the checkpoints in `folder`. `listing` saves listing it again."""
    run = _read_run(folder, *(listing or list_names(folder)))
    if run.config_folder is None and run.env is None and CHECKPOINT_FOLDER.fullmatch(folder.name):
        return _read_run(folder.parent, *list_names(folder.parent))
    return run


def _read_run(root: Path, files: Sequence[str], subfolders: Sequence[str]) -> Run:
    config_folder, names = _find_configs(root, files, subfolders)
    try:
        arguments, config = (read_config(config_folder / name) if name in names else {} for name in _CONFIGS)
    except FormatError as error:
        return Run(root=root, config_folder=config_folder, problem=str(error))
    env = arguments.get("env")
    if isinstance(env, str) and env.strip():
        return Run(
            root=root,
            config_folder=config_folder,
            arguments=arguments,
            config=config,
            env=env.strip()[:200],
            env_source="args.yml",
            seed=whole_number(arguments.get("seed")),
        )
    if "policy.pth" in files and (run := _tianshou_run(root, files)):
        return run
    monitor = next((name for name in files if name.endswith("monitor.csv")), "")
    # Other projects call their settings config.yml too.
    is_zoo = not _ZOO_KEYS.isdisjoint(config)
    return Run(
        root=root,
        config_folder=config_folder if is_zoo else None,
        config=config if is_zoo else {},
        env=_monitored_env(root / monitor) if monitor else None,
        env_source=monitor,
        seed=_isaac_lab_seed(root) if "params" in subfolders else None,
    )


def _find_configs(root: Path, files: Sequence[str], subfolders: Sequence[str]) -> tuple[Path, Sequence[str]]:
    """RL Zoo keeps them in a subfolder named after the env; on the Hub they lie beside the zip."""
    if "args.yml" not in files and len(subfolders) <= _MOST_SUBFOLDERS:
        for name in sorted(subfolders, key=lambda name: not root.name.startswith(name)):
            if any(os.path.isfile(root / name / config) for config in _CONFIGS):  # noqa: PTH113  Never raises.
                inside = list_names(root / name).files
                named_after_env = (
                    re.search(r"-v\d+$", name) or root.name.startswith(name) or "args.yml" in inside
                )
                if named_after_env and not any(file.endswith(".zip") for file in inside):
                    return root / name, inside
    return root, files


def logged_arguments(text: bytes) -> dict[str, Any]:
    """The words and whole numbers in the last `Namespace(...)` that a script printed."""
    lines = re.findall(rb"Namespace\(([^\n\0]*)\)", text) or [b""]
    pairs = re.findall(r"(\w+)=(?:'([^']{0,200})'|(\d{1,18})(?=,|$))", lines[-1].decode(errors="replace"))
    return {name: int(number) if number else word for name, word, number in pairs}


def recorded_run(root: Path, source: str, env: object, seed: object, env_kwargs: object = None) -> Run:
    """Trainers let users register envs under any name, and only one with a version is taken for an id."""
    env_id = env if isinstance(env, str) and re.fullmatch(r"[\w/:.-]{1,200}-v\d+", env) else None
    return Run(
        root=root,
        config_folder=root,
        arguments={"env_kwargs": env_kwargs} if env_id and env_kwargs else {},
        env=env_id,
        env_source=source,
        seed=whole_number(seed),
    )


def _tianshou_run(root: Path, files: Sequence[str]) -> Run | None:
    """Its example scripts begin their event file with their arguments. The latest run wrote the policy."""
    events = max((name for name in files if "tfevents" in name), default="")
    with suppress(FormatError), open_limited(root / events, MAX_FILE_BYTES) as file:
        if "task" in (arguments := logged_arguments(file.read(_FIRST_EVENTS_BYTES))):
            return recorded_run(root, events, arguments["task"], arguments.get("seed"))
    return None


def _isaac_lab_seed(root: Path) -> int | None:
    """As for skrl, whose runner's config it keeps."""
    with suppress(FormatError):
        return whole_number(read_config(root / "params" / "agent.yaml").get("seed"))
    return None


def _monitored_env(path: Path) -> str | None:
    try:
        with open_limited(path, MAX_FILE_BYTES) as file:
            env = json.loads(file.readline(4096).decode("utf-8-sig").strip().removeprefix("#"))["env_id"]
    except (FormatError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return env[:200] if isinstance(env, str) and env not in ("", "None") else None
