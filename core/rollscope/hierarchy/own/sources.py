"""Finds the user's own levels, names them, and groups them into seeds and into sets of skills."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from rollscope.errors import UsageError
from rollscope.files import PathLike, short_path
from rollscope.formats.hierarchy_runs.level import split_seed
from rollscope.formats.items import Item
from rollscope.formats.names import printable
from rollscope.hierarchy.families import Family, Run
from rollscope.rollouts.sources import checkpoints_in
from rollscope.user_code import resolve
from rollscope.workspace.folders import HUB_PREFIX, source_path

LevelSource = PathLike | Callable[..., Any]
_FUNCTION = re.compile(r"[A-Za-z_][\w.]+:[A-Za-z_][\w.]*")
_SAYS_NOTHING = re.compile(r"(?i)((best|final|last)_?)?(model|policy|agent|actor|checkpoint|weights)?[_\d]*")


@dataclass(frozen=True, kw_only=True)
class Source:
    """A checkpoint, a function, or a set of those with one for each skill."""

    name: str
    path: Path
    """What its name and its seed are read from. A function's is its name."""
    item: Item | None = None
    function: str | None = None
    skills: tuple["Source", ...] = ()

    @property
    def seed(self) -> int | None:
        named = (split_seed(path)[1] for path in (self.path.with_name(self.path.stem), self.path.parent))
        saved = self.item.seed if self.item else None
        return next((seed for seed in (saved, *named) if seed is not None), None)


class SourceFinder:
    def __init__(self) -> None:
        self.functions: dict[str, Callable[..., Any]] = {}
        """Those that were given as objects, by name."""

    def name_of(self, function: Callable[..., Any]) -> str:
        name = getattr(function, "__name__", type(function).__name__)
        name = name if name.isidentifier() else "function"
        names = (name if place == 1 else f"{name}_{place}" for place in count(1))
        return next(one for one in names if self.functions.setdefault(one, function) is function)

    def find(self, given: Sequence[LevelSource]) -> list[list[Source]]:
        """What each of them holds. No two levels share a name."""
        found = [self._find(one) for one in given]
        names = short_names(one.path for group in found for one in group if one.item)
        return [[replace(one, name=names.get(one.path, one.name)) for one in group] for group in found]

    def typed(self, given: LevelSource) -> Any:
        """As it is kept among a sweep's arguments. An object has only its name."""
        if callable(given):
            return {"python": self.name_of(given)}
        return (
            given
            if _is_function(given) or str(given).startswith(HUB_PREFIX)
            else short_path(source_path(given))
        )

    def _find(self, given: LevelSource) -> list[Source]:
        if callable(given) or _is_function(given):
            name = self.name_of(given) if callable(given) else str(given)
            if not callable(given):
                resolve(name)
            return [Source(name=name, path=Path(name.rpartition(":")[2]), function=name)]
        if not isinstance(given, str | os.PathLike):
            raise UsageError(f"A {type(given).__name__} is not a level. Give a path or a function.")
        return [
            Source(name="", path=Path(item.path), item=item) for item in checkpoints_in(source_path(given))
        ]


def _is_function(given: object) -> bool:
    return (
        isinstance(given, str)
        and bool(_FUNCTION.fullmatch(given))
        and not given.startswith(HUB_PREFIX)
        and not Path(given).exists()
    )


def short_names(given: Iterable[Path]) -> dict[Path, str]:
    """The shortest endings that tell the paths apart, and say more than `model`."""
    paths = list(dict.fromkeys(given))
    needs_folder = any(
        _SAYS_NOTHING.fullmatch(path.stem) or split_seed(path.parent)[1] is not None for path in paths
    )
    for depth in count(1 + needs_folder):
        for last in ("stem", "name"):
            names = {
                path: printable("/".join([*path.parts[-depth:-1], getattr(path, last)])) for path in paths
            }
            if len(set(names.values())) == len(paths):
                return names
    raise AssertionError


def families_of(sources: Iterable[Source]) -> list[Family]:
    """Levels whose paths differ only in a seed share one."""

    def unseeded(parts: Iterable[str]) -> str:
        return "/".join(filter(None, (split_seed(Path(part))[0] for part in parts)))

    groups: dict[tuple[str, Path], dict[str, Run]] = {}
    for one in sources:
        parts = one.name.split("/")
        # A file that is named by a number alone may be a step, so that is no seed.
        stem = (
            unseeded(parts[:-1]) + f"/{parts[-1]}" if parts[-1].isdecimal() and one.item else unseeded(parts)
        )
        above = Path(*one.path.parts[: -len(parts)])
        groups.setdefault((stem, above), {})[one.name] = Run(path=one.path, name=one.name, seed=one.seed)
    stems, families = [stem for stem, _ in groups], []
    for (stem, above), runs in groups.items():
        name = stem if stem and stems.count(stem) == 1 else short_path(above / stem)
        ordered = tuple(sorted(runs.values(), key=lambda run: (run.seed is None, run.seed, run.name)))
        families.append(Family(name=name if len(runs) > 1 else ordered[0].name, runs=ordered))
    return families


def skill_sets(groups: Sequence[Sequence[Source]], skills: int) -> list[Source]:
    """A folder with a file for each skill is a set, and so are all the files that were named one by one."""
    sets = [_by_number(group) for group in groups if len(group) > 1]
    if singles := [group[0] for group in groups if len(group) == 1]:
        # A shell lists skill_10 before skill_2.
        paths = [str(one.path) for one in singles]
        is_globbed = len(singles) > 9 and all(one.item for one in singles) and paths == sorted(paths)
        sets.append(_by_number(singles) if is_globbed else singles)
    for members in sets:
        if len(members) != skills:
            raise UsageError(
                f"The high level chooses among {skills} skills, but {members[0].name} is in a set of "
                f"{len(members)}. Give --low a file for each skill, in order; a folder that holds just "
                "those; or one network that takes the state and a one-hot skill."
            )
    folders = [
        Path(os.path.commonpath([one.path.parent for one in members]))
        if all(one.item for one in members)
        else Path()
        for members in sets
    ]
    folders = [
        folder if folder.name and folders.count(folder) == 1 else folder / f"skills-{place + 1}"
        for place, folder in enumerate(folders)
    ]
    names = short_names(folder / "_" for folder in folders)
    return [
        Source(name=names[folder / "_"].removesuffix("/_"), path=folder, skills=tuple(members))
        for folder, members in zip(folders, sets, strict=True)
    ]


def _by_number(members: Sequence[Source]) -> list[Source]:
    """By the one number in their paths that counts up from 0 or 1."""
    numbers = [list(map(int, re.findall(r"\d{1,9}", str(one.path)))) for one in members]
    counting = ([*range(len(members))], [*range(1, len(members) + 1)])
    orders = {tuple(column) for column in zip(*numbers, strict=False) if sorted(column) in counting}
    if len(orders) != 1:
        raise UsageError(
            f"The names of {members[0].name} and the files beside it do not say which skill each is. "
            "Give them to --low one by one, in the order of the high level's actions."
        )
    return [one for _, one in sorted(zip(orders.pop(), members, strict=True), key=lambda pair: pair[0])]
