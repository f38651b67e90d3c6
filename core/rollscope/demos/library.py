"""The sets that the dashboard generates and saves. They lie in the workspace, never in a user's folder."""

import re
from pathlib import Path

from rollscope.demos.results import DemoSet
from rollscope.errors import UsageError
from rollscope.formats.demonstrations.recognition import KIND
from rollscope.formats.demonstrations.writing import TARGETS
from rollscope.formats.items import Item
from rollscope.specs import digest
from rollscope.workspace.folders import library_items
from rollscope.workspace.home import open_workspace

_NAME = re.compile(r"\w[\w.-]{0,119}", re.ASCII)


def saved_sets() -> list[Item]:
    folder = _folder()
    return [item for item in library_items([folder]) if item.kind == KIND] if folder.is_dir() else []


def new_set_path(name: str, form: str | None = None) -> Path:
    """Where a set of this name goes. The name comes from the browser, so it cannot leave the folder."""
    if not _NAME.fullmatch(name := name.strip()):
        raise UsageError(f"'{name}' cannot name a set. Use letters, digits, dots, dashes and underscores.")
    suffix = TARGETS[form].suffix if form else ".pkl"
    path = _folder() / (name.removesuffix(suffix) + suffix)
    if path.exists():
        raise UsageError(f"There is a set named {path.name} already. Choose another name.")
    return path


def lesson_path(selected: DemoSet, whole: DemoSet) -> Path:
    """The file to train on. That of a selection is named after its episodes, and may not be written yet."""
    if len(selected) == len(whole):
        return whole.path
    stem = re.sub(r"[^\w-]+", "-", whole.path.stem, flags=re.ASCII)[:80]
    mark = digest([str(whole.path), whole.path.stat().st_mtime_ns, selected._numbers.tolist()])[:6]
    # A pickle would lose what these two hold.
    suffix = TARGETS[form].suffix if (form := whole._contents.format) in ("minari", "lmdb") else ".pkl"
    return _folder() / f"{stem}_{len(selected)}_of_{len(whole)}_{mark}{suffix}"


def _folder() -> Path:
    return open_workspace().root / "demos"
