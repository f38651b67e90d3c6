"""What is in the user's folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER, PathLike, existing_path, short_path
from rollscope.formats.items import Item
from rollscope.formats.names import printable
from rollscope.formats.plan import Fact, Overrides
from rollscope.workspace.bundles import adopt_demo
from rollscope.workspace.home import open_workspace
from rollscope.workspace.read_only import require_writable

HUB_PREFIX = "hf:"


def scan(*paths: PathLike) -> list[Item]:
    """List the checkpoints, logs and rewards at or below the paths. No file runs code or is changed.

    A file that cannot be used is listed with its `problem`.

    Raises:
        UsageError: if a path does not exist.
    """
    return open_workspace().catalog.scan([source_path(path) for path in paths])


def source_path(source: PathLike) -> Path:
    """Where a path, `demo` or `hf:owner/repo` lies on disk. The last is downloaded first."""
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        from rollscope.formats.hub import fetch_hub_source

        return fetch_hub_source(source)
    path = existing_path(source)
    if path.is_relative_to(DEMO_FOLDER):
        adopt_demo(open_workspace())
    return path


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


def library_folders() -> list[Path]:
    """The Library's folders, most recently added first."""
    return open_workspace().catalog.folders()


def folder_names(folders: Sequence[Path]) -> dict[str, Path]:
    """Each under its own name, or its whole path where two share a name."""
    names = [folder.name for folder in folders]
    return {
        printable(
            folder.name if folder.name and names.count(folder.name) == 1 else short_path(folder)
        ): folder
        for folder in folders
    }


def lies_within(item: Item, folders: Sequence[Path]) -> bool:
    return f"{item.path}{os.sep}".startswith(tuple(f"{folder}".rstrip(os.sep) + os.sep for folder in folders))


def remove_folder(path: Path) -> None:
    """Take a folder off the Library's list. Its files and its results stay."""
    open_workspace().catalog.remove_folder(path)


def library_items(folders: Sequence[Path]) -> list[Item]:
    """As `scan`, but a folder that has gone, such as an unplugged disk, is one more listed problem."""
    return open_workspace().catalog.scan(folders)


def checkpoint_facts(item: Item) -> list[Fact]:
    """A checkpoint's or a level's network, spaces, wrappers and hyperparameters, each with its source."""
    return open_workspace().runner.quick.submit(_facts, item).result()


def env_choices(item: Item | None) -> tuple[list[str], list[str]]:
    """The envs whose spaces fit the checkpoint, and all the others."""
    return open_workspace().runner.quick.submit(_env_choices, item).result()


def nothing_found(path: Path, wanted: str = "checkpoints, logs or rewards") -> UsageError:
    return UsageError(
        f"{short_path(path)} holds no {wanted} that Rollscope can open. Give the folder that a training "
        "run saved into; docs/checkpoints.md lists the formats."
    )


def _facts(item: Item) -> list[Fact]:
    from rollscope.formats.checkpoints.planning import agent_facts
    from rollscope.hierarchy.facts import level_facts

    return agent_facts(item, Overrides()) if item.kind == "checkpoint" else level_facts(Path(item.path))


def _env_choices(item: Item | None) -> tuple[list[str], list[str]]:
    from rollscope.envs.resolve import known_env_ids
    from rollscope.formats.checkpoints.planning import fitting_envs

    fitting = [] if item is None or item.problem else fitting_envs(item)
    return fitting, [env for env in known_env_ids() if env not in fitting]
