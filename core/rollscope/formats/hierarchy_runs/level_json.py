"""`level.json`, which marks a run folder as one level of a hierarchy."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast, get_args

from rollscope.errors import FormatError
from rollscope.files import atomic_write
from rollscope.formats.hierarchy_runs.level import Fields, Level, Role, chosen_model

LEVEL_FILE = "level.json"
FORMAT_VERSION = 1


def write_level_json(folder: Path, description: Mapping[str, Any], partners: Mapping[str, Path]) -> None:
    """Partners are stored relative to the folder, so that a tree of runs can move as a whole."""
    relative = {role: Path(os.path.relpath(path, folder)).as_posix() for role, path in partners.items()}
    content = {"format_version": FORMAT_VERSION, **description, "partners": relative}
    with atomic_write(folder / LEVEL_FILE) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_level_json(folder: Path, model: Path | None = None) -> Level:
    fields = Fields.from_json(folder / LEVEL_FILE)
    if (version := fields.get("format_version", int) or FORMAT_VERSION) > FORMAT_VERSION:
        raise FormatError(f"{fields.source} has format version {version}. Upgrade Rollscope to read it.")
    role, body, task = (fields.get(key, str) for key in ("role", "body", "task"))
    if role not in get_args(Role):
        raise fields.invalid("role", "low, high or flat")
    if not body:
        raise fields.invalid("body", "the name of a body")
    if role != "low" and not task:
        raise fields.invalid("task", "the name of a task")
    partners = fields.section("partners")
    return Level(
        folder=folder,
        model=chosen_model(folder, model),
        format="rollscope",
        role=cast(Role, role),
        body=body,
        task=task,
        task_options=fields.section("task_options").content,
        method=fields.get("method", str),
        algorithm=fields.get("algorithm", str),
        env=fields.get("env", str),
        seed=fields.get("seed", int),
        steps=fields.get("steps", int),
        k=fields.get("k", int),
        delta_max=fields.positive("delta_max"),
        epsilon_low=fields.positive("epsilon_low"),
        absolute_skill=bool(fields.get("absolute_skill", bool)),
        partners={
            key: Path(os.path.normpath(folder / (partners.get(key, str) or ""))) for key in partners.content
        },
    )
