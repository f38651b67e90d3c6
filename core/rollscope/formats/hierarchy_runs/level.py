"""One trained level of a hierarchy, whichever tool wrote its folder, and the `level.json` of our own."""

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, get_args

from rollscope.errors import FormatError
from rollscope.files import atomic_write
from rollscope.formats.limits import read_limited

Role = Literal["low", "high", "flat"]
Value = TypeVar("Value")

BEST_MODEL = "best_model.zip"
FINAL_MODEL = "final_model.zip"
_DESCRIPTION_LIMIT = 1 << 20
# `ant_s3`, `ant-seed3`, `seed_3` or just `3`. bot_transfer adds a counter after the seed.
_SEED_SUFFIX = re.compile(r"(?:(?:^|[_-])s(?:eed)?[_-]?|^)(\d{1,10})(?:_\d+)?$")
LEVEL_FILE = "level.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Level:
    """Fields that the run's files do not state are None."""

    folder: Path
    model: Path
    format: Literal["rollscope", "bot_transfer"]
    role: Role
    """`flat` is one policy that does the work of both levels."""
    body: str
    task: str | None = None
    task_options: Mapping[str, Any] = field(default_factory=dict)
    body_options: Mapping[str, Any] = field(default_factory=dict)
    method: str | None = None
    """How it was trained: `low`, `high`, `flat`, `dsac`, `kl` or `low-finetune`."""
    algorithm: str | None = None
    env: str | None = None
    seed: int | None = None
    steps: int | None = None
    k: int | None = None
    delta_max: float | None = None
    epsilon_low: float | None = None
    absolute_skill: bool = False
    normalised: bool = False
    """Its description says that it was trained on normalised observations."""
    partners: Mapping[str, Path] = field(default_factory=dict)
    """The runs that it was trained with: `low`, `high` or `expert`. They may have moved since."""

    @property
    def name(self) -> str:
        return self._with_body(self.folder.name)

    @property
    def family(self) -> str:
        """The name without its seed, which the runs of one experiment share."""
        return self._with_body(split_seed(self.folder)[0])

    def _with_body(self, name: str) -> str:
        name = name if self.body.lower() in name.lower() else f"{self.body}-{name}"
        return name if self.model.name in (BEST_MODEL, FINAL_MODEL) else f"{name}@{self.model.stem}"

    def moved_partners(self) -> list[str]:
        return [
            f"{self.name} was trained with the {role} level {path}, which is no longer there."
            for role, path in self.partners.items()
            if not path.is_dir()
        ]


def split_seed(folder: Path) -> tuple[str, int | None]:
    """A run folder's name without its seed, or its parent's if nothing else is left, and that seed."""
    match = _SEED_SUFFIX.search(folder.name)
    if match is None:
        return folder.name, None
    return folder.name[: match.start()] or folder.parent.name, int(match[1])


def chosen_model(folder: Path, model: Path | None) -> Path:
    """The model that was asked for, or else the best, or else the final one."""
    for candidate in (model, folder / BEST_MODEL, folder / FINAL_MODEL):
        if candidate is not None and candidate.is_file():
            return candidate
    raise FormatError(f"{folder} has neither {BEST_MODEL} nor {FINAL_MODEL}. Let its training finish.")


class Fields:
    """A description's values, each checked for its type as it is read."""

    def __init__(self, content: object, source: Path) -> None:
        if not isinstance(content, dict):
            raise FormatError(f"{source} should hold named values, not {type(content).__name__}. Restore it.")
        self.content: dict[str, Any] = content
        self.source = source

    @classmethod
    def from_json(cls, path: Path) -> "Fields":
        try:
            return cls(json.loads(read_limited(path, _DESCRIPTION_LIMIT)), path)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{path} is not valid JSON ({error}). Repair or restore it.") from error

    def get(self, key: str, kind: type[Value]) -> Value | None:
        value = self.content.get(key)
        if isinstance(value, float) and kind is int and value.is_integer():
            value = int(value)
        if type(value) is int and abs(value) >= 2**63:
            raise self.invalid(key, "a smaller number")
        if type(value) is int and kind is float:
            value = float(value)
        if value is not None and (type(value) is not kind or (kind is str and "\0" in str(value))):
            raise self.invalid(key, f"of type {kind.__name__}")
        return value

    def positive(self, key: str) -> float | None:
        value = self.get(key, float)
        if value is not None and not 0 < value < math.inf:
            raise self.invalid(key, "a positive number")
        return value

    def section(self, key: str) -> "Fields":
        return Fields(self.get(key, dict) or {}, self.source)

    def invalid(self, key: str, wanted: str) -> FormatError:
        found = repr(self.content.get(key))[:60]
        return FormatError(f"In {self.source}, '{key}' is {found} but must be {wanted}. Correct it.")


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
    paths = {key: folder / (partners.get(key, str) or "") for key in partners.content}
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
        partners={key: Path(os.path.normpath(path)) for key, path in paths.items()},
    )
