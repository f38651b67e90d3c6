"""Finds levels under a user's paths, groups their seeds, pairs the runs, and settles each pair's `k`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rollscope.envs.hierarchy.low_view import DELTA_MAX, EPSILON_LOW
from rollscope.envs.hierarchy.partner_views import Handover
from rollscope.envs.hierarchy.parts import body_class
from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.files import PathLike, existing_path, short_path
from rollscope.formats.hierarchy_runs import is_level_folder, read_level
from rollscope.formats.hierarchy_runs.bot_transfer import NotBotTransferError
from rollscope.formats.hierarchy_runs.level import Level, Role, split_seed
from rollscope.formats.walk import walk
from rollscope.hierarchy.options import Pairing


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
                f"as `rollscope train {role}` writes, or a bot_transfer run. "
                "For any other checkpoint, give its env with --env."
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

    counts = Counter(family.name for family in families)
    return [
        replace(family, name=f"{family.name} ({short_path(family.runs[0].path.parent)})")
        if counts[family.name] > 1
        else family
        for family in families
    ]


def require_role(level: Level, role: Role) -> Level:
    if level.role != role:
        hint = "Are the two the wrong way round?" if "flat" not in (role, level.role) else "Give another run."
        found = "a flat policy" if level.role == "flat" else f"a {level.role} level"
        raise MismatchError(f"{level.name} was given as the {role} level, but it is {found}. {hint}")
    return level


@dataclass(frozen=True)
class Lineup:
    low: str
    high: str
    task: str | None
    pairs: Sequence[tuple[Run | None, Run]] = ()
    """A flat policy has no low level, and stands in the high level's place."""
    label: str | None = None
    error: str | None = None


def sweep_lineups(lows: Sequence[Family], highs: Sequence[Family], pairing: Pairing) -> list[Lineup]:
    """With no low levels, each high level runs on the one that it was trained with."""
    if not lows:
        return [_with_partners(high) for high in highs]
    return [_crossed(low, high, pairing) for high in highs for low in lows]


def _crossed(low: Family, high: Family, pairing: Pairing) -> Lineup:
    """By training seed, never by the order of names. A lone run goes with every run of the other side."""
    lineup = Lineup(low=low.name, high=high.name, task=high.task)
    if pairing == "all" or len(low.runs) == 1 or len(high.runs) == 1:
        return replace(lineup, pairs=[(one, other) for one in low.runs for other in high.runs])
    low_seeds, high_seeds = ([run.seed for run in family.runs] for family in (low, high))
    if low_seeds != high_seeds or None in low_seeds or len(set(low_seeds)) < len(low_seeds):
        seeds = f"{low.name} has {_listed(low_seeds)} and {high.name} has {_listed(high_seeds)}"
        fix = "Pair all against all (--pair all), or give runs whose seeds match."
        return replace(lineup, error=f"The seeds do not match up one to one: {seeds}. {fix}")
    return replace(lineup, pairs=list(zip(low.runs, high.runs, strict=True)))


def _listed(seeds: Sequence[int | None]) -> str:
    return ", ".join("unknown" if seed is None else str(seed) for seed in seeds)


def _with_partners(family: Family) -> Lineup:
    """Each run with the frozen level that it was trained with."""
    is_low = family.example is not None and family.example.role == "low"
    partners = [_partner(run, "high" if is_low else "low") for run in family.runs]
    name = next((run.level.family for run in partners if run.level), "missing")
    if is_low:
        return Lineup(family.name, name, family.task, list(zip(family.runs, partners, strict=True)))
    return Lineup(name, family.name, family.task, list(zip(partners, family.runs, strict=True)))


def _partner(run: Run, role: str) -> Run:
    if run.level is None:
        return run
    path = run.level.partners.get(role)
    if path is not None and path.is_dir():
        return read_run(path)
    cause = " ".join(run.level.moved_partners()) or f"{run.name} does not name its {role} level."
    problem = f"{cause} Put it back, or give both levels yourself with --low and --high."
    return Run(path=path or run.path, name="missing", seed=run.seed, problem=problem)


def transfer_lineups(families: Sequence[Family], body: str, task: str) -> list[Lineup]:
    """Zero-shot, each repair, and training from scratch, as far as these runs allow."""

    def having(role: str, method: str, *, own_body: bool = True) -> list[Family]:
        def fits(level: Level | None) -> bool:
            if level is None or (level.role, level.method or level.role) != (role, method):
                return False
            return (level.body == body) == own_body and level.task in (None, task)

        return [family for family in families if fits(family.example)]

    # Where the repairs say which high level they began from, zero-shot means that one.
    repairs = having("high", "kl") + having("low", "low-finetune")
    origins = {run.level.partners.get("high") for family in repairs for run in family.runs if run.level}
    foreign = having("high", "high", own_body=False)
    sources = [family for family in foreign if any(run.path in origins for run in family.runs)] or foreign

    def under_sources(method: str) -> list[Lineup]:
        return [_on_shared_seeds(low, high) for low in having("low", method) for high in sources]

    rows = {
        "Zero-shot": under_sources("low"),
        "Discriminator imitation": under_sources("dsac"),
        "KL fine-tuning": [_with_partners(family) for family in having("high", "kl")],
        "Low-level fine-tuning": [_with_partners(family) for family in having("low", "low-finetune")],
        "High level from scratch": [_with_partners(family) for family in having("high", "high")],
        "Flat policy from scratch": [
            Lineup(low="none", high=family.name, task=family.task, pairs=[(None, run) for run in family.runs])
            for family in having("flat", "flat")
        ],
    }
    lineups = [
        replace(lineup, label=label if len(found) == 1 else f"{label} ({lineup.low}, {lineup.high})")
        for label, found in rows.items()
        for lineup in found
    ]
    if not lineups:
        raise UsageError(
            f"None of these runs puts the {body} on {task}. It takes a low level for the {body}, "
            f"and a high level that learned {task} on another body."
        )
    return lineups


def _on_shared_seeds(low: Family, high: Family) -> Lineup:
    """A repair is often run for fewer seeds than its source, and belongs with those very seeds."""
    seeds = {run.seed for run in low.runs}
    shared = tuple(run for run in high.runs if run.seed in seeds)
    return _crossed(low, replace(high, runs=shared) if len(shared) == len(low.runs) else high, "seed")


@dataclass(frozen=True, kw_only=True)
class Setting:
    name: str
    value: Any
    source: str


def choose_handover(
    body: str, low: Level | None, high: Level | None, *, k: int | None = None, delta_max: float | None = None
) -> tuple[Handover, list[Setting]]:
    """`k` is the caller's, else the low level's, else the high's. The range is the high's, else the low's."""

    def first(name: str, chosen: Any, levels: Sequence[Level | None], default: Mapping[str, Any]) -> Setting:
        stated = {f"the {level.role} level": getattr(level, name) for level in levels if level}
        candidates = {"your choice": chosen, **stated, **default}
        source = next(source for source, value in candidates.items() if value is not None)
        return Setting(name=name, value=candidates[source], source=source)

    settings = [
        first("k", k, (low, high), {"the body's default": body_class(body).k}),
        first("delta_max", delta_max, (high, low), {"the default": DELTA_MAX}),
        first("epsilon_low", None, (high, low), {"the default": EPSILON_LOW}),
    ]
    values = {setting.name: setting.value for setting in settings}
    return Handover(**values, absolute_skill=high is not None and high.absolute_skill), settings
