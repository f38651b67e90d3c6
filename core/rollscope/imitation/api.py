"""Finding and opening trained clones and AIRL policies."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

from rollscope.demos.results import DemoSet
from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER, PathLike, existing_path
from rollscope.formats.checkpoints.policy_files import FILE_NAMES, OWN, read_policy_record
from rollscope.formats.items import Item
from rollscope.formats.names import printable
from rollscope.imitation.results import Imitator
from rollscope.options import checked_arguments


@checked_arguments
def load_imitator(path: PathLike) -> Imitator:
    """Open a run that training by `bc` or `airl` wrote, by its folder or its `.policy` file."""
    found = existing_path(path)
    if found.is_dir():
        files = [found / name for name in FILE_NAMES.values() if (found / name).is_file()]
        if not files:
            raise UsageError(f"{found} holds no {' or '.join(FILE_NAMES.values())}. Give one run's folder.")
        found = files[0]
    return Imitator(found, read_policy_record(found))


def imitators_among(items: Iterable[Item]) -> dict[str, Imitator]:
    """By name: the newest first, and the demo's last."""
    paths = {Path(item.path) for item in items if item.format == OWN and not item.problem}
    ordered = sorted(
        filter(os.path.isfile, sorted(paths)),
        key=lambda path: math.inf if path.is_relative_to(DEMO_FOLDER) else -path.stat().st_mtime,
    )
    found: dict[str, Imitator] = {}
    for imitator in map(load_imitator, ordered):
        # The shortest name that is still free, since a sidebar has little room.
        names = ("/".join(imitator.path.parent.parts[-2:]), imitator.name, str(imitator.path))
        found[next(name for name in map(printable, names) if name not in found)] = imitator
    return found


def content_hash(demos: DemoSet) -> str:
    """The `record.teacher.content` of a policy that learned from just these demonstrations."""
    from rollscope.imitation.dataset import content_of

    return content_of(demos.contents)
