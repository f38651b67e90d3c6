"""Adding and removing the Library's folders, and looking into one of their items."""

from pathlib import Path

from rollscope.files import PathLike
from rollscope.formats.items import Item
from rollscope.formats.plan import Fact
from rollscope.rollout_options import Overrides
from rollscope.workspace.folders import nothing_found, scan, source_path
from rollscope.workspace.home import open_workspace
from rollscope.workspace.read_only import require_writable


def add_folder(source: PathLike, *, may_be_empty: bool = False) -> list[Item]:
    """Keep a folder in the Library, and list what is in it."""
    require_writable("open a folder")
    path = source_path(source)
    items = scan(path)
    if not items and not (may_be_empty and path.is_dir()):
        raise nothing_found(path)
    open_workspace().catalog.add_folder(path)
    return items


def add_demo() -> None:
    open_workspace().catalog.add_folder(source_path("demo"))


def remove_folder(path: Path) -> None:
    """Take a folder off the Library's list. Its files and its results stay."""
    open_workspace().catalog.remove_folder(path)


def checkpoint_facts(item: Item) -> list[Fact]:
    """A checkpoint's or a level's network, spaces, wrappers and hyperparameters, each with its source."""
    return open_workspace().runner.quick.submit(_facts, item).result()


def env_choices(item: Item | None) -> tuple[list[str], list[str]]:
    """The envs whose spaces fit the checkpoint, and all the others."""
    return open_workspace().runner.quick.submit(_env_choices, item).result()


def _facts(item: Item) -> list[Fact]:
    from rollscope.formats.checkpoints.planning import agent_facts
    from rollscope.formats.hierarchy_runs.facts import level_facts

    return agent_facts(item, Overrides()) if item.kind == "checkpoint" else level_facts(Path(item.path))


def _env_choices(item: Item | None) -> tuple[list[str], list[str]]:
    from rollscope.envs.catalog import known_env_ids
    from rollscope.formats.checkpoints.planning import fitting_envs

    fitting = [] if item is None or item.problem else fitting_envs(item)
    return fitting, [env for env in known_env_ids() if env not in fitting]
