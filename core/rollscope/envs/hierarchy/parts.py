"""The bodies and tasks that are known, by name. `envs.registration` adds a user's."""

import re
from collections.abc import Mapping
from typing import Any

from rollscope.envs.hierarchy.ant import Ant
from rollscope.envs.hierarchy.maze import Maze
from rollscope.envs.hierarchy.planar import Car, PointMass
from rollscope.envs.hierarchy.protocol import Body, Task
from rollscope.envs.hierarchy.waypoints import Waypoints
from rollscope.episode import Array
from rollscope.errors import UsageError

BODIES: dict[str, type[Body]] = {"point": PointMass, "car": Car, "ant": Ant}
TASKS: dict[str, type[Task]] = {"waypoints": Waypoints, "maze": Maze}


def env_id(view: str, body: str, task: str = "") -> str:
    """A name that is already capitalised is marked, so that a user's `Ant` can stand beside our `ant`."""
    stem = "".join(
        f"User{name}" if name[:1].isupper() else name[:1].upper() + name[1:] for name in (body, task)
    )
    return f"rollscope/{stem}_{view}-v0"


def body_class(name: str) -> type[Body]:
    if name not in BODIES:
        raise UsageError(
            f"The body '{name}' is not known. Choose from {', '.join(BODIES)}, "
            "or give --import a module that calls register_body."
        )
    return BODIES[name]


def task_class(name: str) -> type[Task]:
    if name not in TASKS:
        raise UsageError(
            f"The task '{name}' is not known. Choose from {', '.join(TASKS)}, "
            "or give --import a module that calls register_task."
        )
    return TASKS[name]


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


def add_body(name: str, body: type[Body]) -> None:
    _check_new(name, BODIES)
    BODIES[name] = body


def add_task(name: str, task: type[Task]) -> None:
    _check_new(name, TASKS)
    TASKS[name] = task


def _check_new(name: str, known: Mapping[str, type]) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
        raise UsageError(f"'{name}' becomes part of env ids, so it may hold only letters and digits.")
    if name in known:
        raise UsageError(f"The name '{name}' is taken. Choose another.")
