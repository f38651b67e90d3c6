"""From folders and model files to the teams that are to play: one model a run, baselines and mixes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from rollscope.envs.teams.options import TASK_IDS, own_task
from rollscope.errors import UsageError
from rollscope.files import PathLike, short_path
from rollscope.formats.items import Item
from rollscope.formats.names import item_name, printable, run_name
from rollscope.formats.teams.layout import TEAM, parse_model_name
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.rollouts.sources import RolloutPlanner
from rollscope.specs import EnvSpec, PolicySpec
from rollscope.teams.results import BASELINE_NAMES, Lineup
from rollscope.workspace.folders import nothing_found, scan, source_path
from rollscope.workspace.home import open_workspace
from rollscope.workspace.planning import plan_weightless
from rollscope.workspace.rollout_records import RolloutRecord

_MOST_MIXED = 16
_PREFERRED_ROLES = ("step", "best_explore", "final", "best")
_UNKNOWN_TASK = "an unknown task"
Key = TypeVar("Key")


class Planned(NamedTuple):
    lineup: Lineup
    record: RolloutRecord


def best_of_each_run(items: Iterable[Item]) -> list[Item]:
    """The model that scored best without noise, or else the last one saved."""

    def rank(item: Item) -> tuple[bool, int, int]:
        role = item.details.get("role")
        preference = _PREFERRED_ROLES.index(role) if role in _PREFERRED_ROLES else -1
        return item.problem is None, preference, item.step or 0

    runs: dict[str, list[Item]] = {}
    for item in items:
        if item.format == TEAM:
            runs.setdefault(source_of(item), []).append(item)
    return [max(models, key=rank) for models in runs.values()]


def source_of(item: Item) -> str:
    """Its run's folder. Files that someone has renamed and gathered in one folder each stand alone."""
    return item.run if item.run and parse_model_name(Path(item.path).name) else item.path


def task_of(item: Item) -> str:
    return str(item.details.get("task") or _UNKNOWN_TASK)


def plan_teams(paths: Sequence[PathLike], task: str | None, options: RolloutOptions) -> list[Planned]:
    """A team that cannot be run has a record with an error, and the others go on."""
    items = _team_items(paths, task)
    planner = RolloutPlanner(Overrides(), options)
    records = planner.plan(items)
    if all(record.spec is None for record in records):
        raise UsageError("\n".join(dict.fromkeys(str(record.error) for record in records)))
    tasks = _task_labels(items, records)
    planned = []
    for label in sorted(set(tasks), key=lambda label: (-tasks.count(label), _task_order(label))):
        places = [place for place, own in enumerate(tasks) if own == label]
        for place, (group, name) in zip(places, team_names([items[place] for place in places]), strict=True):
            record, path = records[place], short_path(items[place].path)
            lineup = Lineup(name=name, group=group, task=label, path=path, rollouts={record.id: name})
            planned.append(Planned(replace(lineup, notes=record.notes), record))
    return planned


def plan_baselines(task: str, env: EnvSpec, options: RolloutOptions) -> list[Planned]:
    workers = open_workspace().runner.quick
    futures = [
        workers.submit(plan_weightless, kind, PolicySpec(kind=kind), env, (), options)
        for kind in BASELINE_NAMES
    ]
    records = [future.result() for future in futures]
    return [
        Planned(Lineup(name=name, group=kind, task=task, rollouts={record.id: f"{name} team"}), record)
        for (kind, name), record in zip(BASELINE_NAMES.items(), records, strict=True)
    ]


def check_mixable(teams: Sequence[Planned], errors: Sequence[str]) -> None:
    tasks = list(dict.fromkeys(team.lineup.task for team in teams))
    if len(tasks) > 1:
        raise UsageError(
            f"Only teams of one task, with the same options, can be mixed. These play {'; '.join(tasks)}. "
            "Choose one with --task, or name the runs to mix."
        )
    if not 2 <= len(teams) <= _MOST_MIXED:
        advice = "Train another seed, or name more runs." if len(teams) < 2 else "Name fewer runs."
        cause = f"Cross-play mixes 2 to {_MOST_MIXED} teams, not {len(teams)}."
        raise UsageError(" ".join([cause, advice, *errors]))
    if teams[0].record.spec and len(teams[0].record.spec.policy.files) < 2:
        raise UsageError(f"{teams[0].lineup.name} is a single agent. Mix teams of two or more.")


def plan_mix(host: Planned, guest: Planned) -> tuple[Lineup, list[RolloutRecord]]:
    """Each team fits the env by itself, so an agent of either fits the seat that it was trained in."""
    from rollscope.formats.teams.seats import Seat, team_spec

    ours, theirs = host.record.spec, guest.record.spec
    assert ours is not None and theirs is not None
    own_file, other_file = (Path(spec.policy.files["seat0"].path) for spec in (ours, theirs))
    agents = len(ours.policy.files)
    records, titles = [], {}
    for seat, seeds in guest_seats(agents, host.record.seeds).items():
        team = team_spec([Seat(other_file if own == seat else own_file, own) for own in range(agents)])
        record = RolloutRecord(
            name=f"{host.lineup.name} with agent {seat} of {guest.lineup.name}",
            policy=f"{host.record.policy} + {guest.record.policy}",
            spec=replace(ours, policy=team),
            first_seed=seeds.start,
            episodes=len(seeds),
        )
        records.append(record)
        titles[record.id] = f"Agent {seat} from {guest.lineup.name}"
    mix = Lineup(
        name=f"{host.lineup.name} with an agent of {guest.lineup.name}",
        group=host.lineup.group,
        task=host.lineup.task,
        host=host.lineup.name,
        guest=guest.lineup.name,
        rollouts=titles,
    )
    return mix, records


def team_names(items: Sequence[Item]) -> list[tuple[str, str]]:
    """The group and the name of each of one task's teams. Only the seeds of one experiment share a group."""
    experiments = [(item.algorithm or "Team", str(Path(item.run or item.path).parent)) for item in items]
    variants = Counter(algorithm for algorithm, _ in set(experiments))
    seeds = Counter((experiment, item.seed) for experiment, item in zip(experiments, items, strict=True))
    groups = _made_unique(
        {key: key[0] if variants[key[0]] == 1 else f"{key[0]} ({run_name(key[1])})" for key in experiments}
    )
    alone = _made_unique({item.path: item_name(item) for item in items})
    return [
        (groups[experiment], f"{groups[experiment]} seed {item.seed}")
        if item.seed is not None and seeds[experiment, item.seed] == 1
        else (alone[item.path], alone[item.path])
        for experiment, item in zip(experiments, items, strict=True)
    ]


def _made_unique(names: dict[Key, str]) -> dict[Key, str]:
    seen: Counter[str] = Counter()
    unique = {}
    for key, name in names.items():
        seen[name] += 1
        unique[key] = printable(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return unique


def _team_items(paths: Sequence[PathLike], task: str | None) -> list[Item]:
    if not paths:
        raise UsageError("No team was given. Name model files, or folders of runs. Try 'demo'.")
    found: dict[str, Item] = {}
    for path in map(source_path, paths):
        if not (teams := best_of_each_run(scan(path))):
            raise nothing_found(path, "teams")
        found |= {item.path: item for item in teams}
    chosen = [item for item in found.values() if task is None or task_of(item) == (own_task(task) or task)]
    if not chosen:
        tasks = ", ".join(dict.fromkeys(map(task_of, found.values())))
        raise UsageError(f"None of these teams was trained on {task}. Choose from: {tasks}.")
    return chosen


def _task_labels(items: Sequence[Item], records: Sequence[RolloutRecord]) -> list[str]:
    """Returns under different options cannot be compared, so each set of options is a task of its own."""
    options = [
        record.spec and ", ".join(f"{key}={value}" for key, value in sorted(record.spec.env.kwargs.items()))
        for record in records
    ]
    pairs = list(zip(map(task_of, items), options, strict=True))
    variants = Counter(task for task, own in set(pairs) if own is not None)
    return [f"{task} ({own})" if own and variants[task] > 1 else task for task, own in pairs]


def _task_order(label: str) -> tuple[int, str]:
    known, task = list(TASK_IDS), label.partition(" (")[0]
    return known.index(task) if task in known else len(known), label


def guest_seats(agents: int, seeds: range) -> dict[int, range]:
    """The episodes that a guest plays in each seat.

    A pair needs only the second seat: the mirrored cell of the matrix has the other mix.

    >>> guest_seats(2, range(5)), guest_seats(3, range(10, 17))
    ({1: range(0, 5)}, {0: range(10, 12), 1: range(12, 14), 2: range(14, 17)})
    """
    seats = [1] if agents == 2 else list(range(agents))
    cuts = [len(seeds) * place // len(seats) for place in range(len(seats) + 1)]
    spans = zip(seats, pairwise(cuts), strict=True)
    return {seat: seeds[start:stop] for seat, (start, stop) in spans if stop > start}
