"""Finds levels under the paths that a user gave, and groups the seeds of each experiment."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rollscope.errors import FormatError, UsageError
from rollscope.files import PathLike, existing_path, short_path
from rollscope.formats.hierarchy_runs import is_level_folder, read_level
from rollscope.formats.hierarchy_runs.bot_transfer import NotBotTransferError
from rollscope.formats.hierarchy_runs.level import Level, Role, split_seed
from rollscope.formats.walk import walk
from rollscope.hierarchy.handover import require_role


@dataclass(frozen=True, kw_only=True)
class Run:
    """A level, or why its folder could not be read."""

    path: Path
    name: str
    seed: int | None
    level: Level | None = None
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Family:
    """Runs in one folder whose names differ only in their seed."""

    name: str
    runs: tuple[Run, ...]

    @property
    def example(self) -> Level | None:
        return next((run.level for run in self.runs if run.level is not None), None)

    @property
    def task(self) -> str | None:
        return self.example.task if self.example else None


def find_families(paths: Iterable[PathLike], role: Role) -> list[Family]:
    """A path is a run, one zip of a run, or a folder in which to look for runs with this role."""
    runs: list[Run] = []
    for given in paths:
        path = existing_path(given)
        found = list(find_runs(path))
        wanted = [run for run in found if run.level is None or run.level.role == role]
        others = [run.level for run in found if run.level is not None and run.level.role != role]
        if others and not any(run.level for run in wanted):
            require_role(others[0], role)
        if not wanted:
            raise UsageError(
                f"There is no {role} level in {short_path(path)}. A level is a folder with a level.json, "
                f"as `rollscope train {role}` writes, or a bot_transfer run."
            )
        runs += wanted
    return group_runs(runs)


def find_runs(path: Path) -> Iterator[Run]:
    if not path.is_dir():
        yield read_run(path)
        return
    for folder in walk([path], is_leaf=lambda folder: is_level_folder(folder.files)):
        if is_level_folder(folder.files):
            try:
                yield read_run(folder.path)
            except NotBotTransferError:
                continue


def read_run(path: Path) -> Run:
    folder = path if path.is_dir() else path.parent
    named_seed = split_seed(folder)[1]
    try:
        level = read_level(path)
    except NotBotTransferError:
        raise
    except FormatError as error:
        return Run(path=folder, name=folder.name, seed=named_seed, problem=str(error))
    seed = named_seed if level.seed is None else level.seed
    return Run(path=folder, name=level.name, seed=seed, level=level)


def group_runs(runs: Iterable[Run]) -> list[Family]:
    groups: dict[tuple[Path, str, str], dict[Path, Run]] = {}
    for run in runs:
        model = run.level.model if run.level else run.path
        # Checkpoints of one run that were named one by one are compared, not averaged.
        variant = run.name.partition("@")[2]
        groups.setdefault((run.path.parent, split_seed(run.path)[0], variant), {})[model] = run
    families = []
    for (_, stem, _), members in groups.items():
        ordered = tuple(sorted(members.values(), key=lambda run: (run.seed is None, run.seed, run.name)))
        family = Family(name=stem, runs=ordered)
        families.append(replace(family, name=family.example.family) if family.example else family)
    return _with_distinct_names(families)


def _with_distinct_names(families: list[Family]) -> list[Family]:
    counts = Counter(family.name for family in families)
    return [
        replace(family, name=f"{family.name} ({short_path(family.runs[0].path.parent)})")
        if counts[family.name] > 1
        else family
        for family in families
    ]
