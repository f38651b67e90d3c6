"""The user's folders, and what is in them."""

import os
from collections.abc import Sequence
from pathlib import Path

from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER, PathLike, existing_path, short_path
from rollscope.formats.items import Item
from rollscope.formats.names import printable
from rollscope.workspace.bundles import adopt_demo
from rollscope.workspace.home import open_workspace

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


def library_folders() -> list[Path]:
    """The Library's folders, most recently added first."""
    return open_workspace().catalog.folders()


def folder_names(folders: Sequence[Path]) -> dict[str, Path]:
    """Each under its own name, or its whole path where two share a name."""
    names = [folder.name for folder in folders]
    unique = {name for name in names if name and names.count(name) == 1}
    return {printable(one.name if one.name in unique else short_path(one)): one for one in folders}


def lies_within(item: Item, folders: Sequence[Path]) -> bool:
    return f"{item.path}{os.sep}".startswith(tuple(f"{folder}".rstrip(os.sep) + os.sep for folder in folders))


def library_items(folders: Sequence[Path]) -> list[Item]:
    """As `scan`, but a folder that has gone, such as an unplugged disk, is one more listed problem."""
    return open_workspace().catalog.scan(folders)


def nothing_found(path: Path, wanted: str = "checkpoints, logs or rewards") -> UsageError:
    return UsageError(
        f"{short_path(path)} holds no {wanted} that Rollscope can open. Give the folder that a training "
        "run saved into; docs/checkpoints.md lists the formats."
    )
