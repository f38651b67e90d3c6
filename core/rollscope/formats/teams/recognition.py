"""Lists the model files of teams. Their weights are not read."""

from collections.abc import Iterator
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.env_names import env_problem
from rollscope.formats.items import Folder, Item
from rollscope.formats.teams import layout

TEAM = "team"
"""The format of their items, and the kind of their policies."""
_OPENING_BYTES = 1024


def recognise_teams(folder: Folder) -> Iterator[Item]:
    in_run = layout.WORLD_PARAMS in folder.files or folder.path.name == layout.INCREMENTALS
    for name in folder.files:
        if name.endswith((".pt", ".pth")):
            path = folder.path / name
            if (in_run and layout.parse_model_name(name)) or _opens_like_a_team(path):
                yield team_item(path)


def team_item(path: Path) -> Item:
    # Imported here to keep Gymnasium out of scans that meet no such file.
    from rollscope.envs.teams.names import TASK_IDS, own_task
    from rollscope.formats.teams.model_files import read_team_model
    from rollscope.formats.teams.origin import find_origin

    try:
        model = read_team_model(path, with_numbers=False)
        origin = find_origin(path, model)
    except FormatError as error:
        return Item(path=str(path), kind="checkpoint", format=TEAM, run=str(path.parent), problem=str(error))
    task = origin.env and (own_task(origin.env) or origin.env)
    env = task and TASK_IDS.get(task, task)
    return Item(
        path=str(path),
        kind="checkpoint",
        format=TEAM,
        run=str(origin.run),
        env=env,
        algorithm=model.algorithm,
        seed=origin.seed,
        step=origin.episodes,
        problem=env_problem(env) if env else no_env(path),
        details={"role": origin.role, "agents": len(model.actors), "task": task},
    )


def no_env(path: Path) -> str:
    return f"{path} does not name its task. Give one with --env, or put its {layout.ENV_PARAMS} beside it."


def _opens_like_a_team(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            opening = file.read(_OPENING_BYTES)
    except OSError:
        return False
    return b"init_dict" in opening or b"agent_params" in opening
