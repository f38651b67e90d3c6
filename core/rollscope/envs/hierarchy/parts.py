"""The bodies and tasks that are known, by name. `envs.registration` adds a user's."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from rollscope.envs.hierarchy.ant import Ant
from rollscope.envs.hierarchy.maze import Maze
from rollscope.envs.hierarchy.planar import Car, PointMass
from rollscope.envs.hierarchy.protocol import Body, Task
from rollscope.envs.hierarchy.waypoints import Waypoints
from rollscope.episode import Array
from rollscope.errors import UsageError

Part = TypeVar("Part")
BODIES: dict[str, type[Body]] = {"point": PointMass, "car": Car, "ant": Ant}
TASKS: dict[str, type[Task]] = {"waypoints": Waypoints, "maze": Maze}


def env_id(view: str, body: str, task: str = "") -> str:
    """A name that is already capitalised is marked, so that a user's `Ant` can stand beside our `ant`."""
    stem = "".join(
        f"User{name}" if name[:1].isupper() else name[:1].upper() + name[1:] for name in (body, task)
    )
    return f"rollscope/{stem}_{view}-v0"


def body_class(name: str) -> type[Body]:
    return _known("body", name, BODIES)


def task_class(name: str) -> type[Task]:
    return _known("task", name, TASKS)


def _known(kind: str, name: str, known: Mapping[str, Part]) -> Part:
    if name not in known:
        raise UsageError(
            f"The {kind} '{name}' is not known. Choose from {', '.join(known)}, "
            f"or give --import a module that calls register_{kind}."
        )
    return known[name]


def make_body(name: str, count: int, walls: Array, options: Mapping[str, Any]) -> Body:
    try:
        return body_class(name)(count, walls, **options)
    except TypeError as error:
        raise UsageError(f"The body '{name}' cannot take the options {dict(options)}: {error}.") from error


def make_task(name: str, count: int, options: Mapping[str, Any]) -> Task:
    try:
        return task_class(name)(count, **options)
    except TypeError as error:
        raise UsageError(f"The {name} task cannot take the options {dict(options)}: {error}.") from error


def add_part(known: dict[str, Part], name: str, part: Part) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
        raise UsageError(f"'{name}' becomes part of env ids, so it may hold only letters and digits.")
    if name in known:
        raise UsageError(f"The name '{name}' is taken. Choose another.")
    known[name] = part
