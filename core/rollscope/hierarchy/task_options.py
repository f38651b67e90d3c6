"""The options of a task, as the flags `--maze` and `--goals` give them."""

from typing import Any

from rollscope.envs.hierarchy.maze import MazeLayout
from rollscope.errors import UsageError, not_utf8
from rollscope.files import existing_path
from rollscope.formats.limits import read_limited

_LARGEST_MAZE_FILE = 1 << 16


def task_options(maze: str | None, goals: str | None) -> dict[str, Any]:
    options: dict[str, Any] = {} if goals is None else {"sample_goals": goals == "sampled"}
    if maze is not None:
        content = read_limited(existing_path(maze), _LARGEST_MAZE_FILE)
        try:
            options["layout"] = "\n".join(content.decode("utf-8-sig").split())
            MazeLayout.parse(options["layout"])
        except UnicodeDecodeError as error:
            raise not_utf8(maze) from error
        except UsageError as error:
            raise UsageError(f"{maze}: {error}") from error
    return options
