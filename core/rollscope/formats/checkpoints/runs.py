"""What the files around a checkpoint say about the run that wrote it."""

import json
import os
import re
from collections.abc import Mapping, Sequence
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
    problem: str | None = None
    """Why a config that is there cannot be read."""

    @property
    def is_recorded(self) -> bool:
        """RL Zoo wrote its config, which therefore names every wrapper."""
        return bool(self.arguments and self.config) or "n_timesteps" in self.config

    @property
    def seed(self) -> int | None:
        return whole_number(self.arguments.get("seed"))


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
        )
    monitor = next((name for name in files if name.endswith("monitor.csv")), "")
    # Other projects call their settings config.yml too.
    is_zoo = not _ZOO_KEYS.isdisjoint(config)
    return Run(
        root=root,
        config_folder=config_folder if is_zoo else None,
        config=config if is_zoo else {},
        env=_monitored_env(root / monitor) if monitor else None,
        env_source=monitor,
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


def _monitored_env(path: Path) -> str | None:
    try:
        with open_limited(path, MAX_FILE_BYTES) as file:
            env = json.loads(file.readline(4096).decode("utf-8-sig").strip().removeprefix("#"))["env_id"]
    except (FormatError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return env[:200] if isinstance(env, str) and env not in ("", "None") else None
