"""From lineups to the rollouts that they need, refusing what cannot run. It makes envs: use a worker."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rollscope.envs.hierarchy import parts
from rollscope.envs.hierarchy.full_view import make_full_batch
from rollscope.errors import MismatchError, RollscopeError, UsageError, missing_extra
from rollscope.files import short_path
from rollscope.formats.hierarchy_runs.actors import composed_spec, full_view, high_view, low_view, plan_actor
from rollscope.formats.hierarchy_runs.level import Level
from rollscope.hierarchy.families import Lineup, Run, Setting, choose_handover
from rollscope.hierarchy.options import PairOptions
from rollscope.hierarchy.scores import PlannedCell, PlannedPair
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import RolloutOptions
from rollscope.specs import EnvSpec, PolicySpec
from rollscope.workspace.planning import plan_weightless
from rollscope.workspace.rollout_records import RolloutRecord


@dataclass(frozen=True)
class Runnable:
    policy: PolicySpec
    env: EnvSpec


@dataclass(frozen=True, kw_only=True)
class PairPlan:
    body: str
    real: Runnable
    ideal: Runnable | None
    """The same high level over the ideal low level, where the task lies in a plane."""
    settings: tuple[Setting, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class SweepPlan:
    cells: list[PlannedCell]
    """They name their rollouts by id. A pair that cannot run has an `error` instead."""
    records: list[RolloutRecord]
    objects: dict[str, Policy] = field(default_factory=dict)
    """By record key: the pairs that need a function of this process."""


def plan_pair(low: Level, high: Level, choices: PairOptions) -> PairPlan:
    body = _body_of(low)
    task, options, notes = _task_of(high, choices)
    sizes = parts.body_class(body).goal_size, parts.task_class(task).goal_size
    if sizes[0] != sizes[1]:
        raise MismatchError(
            f"The goal spaces differ: {low.name} follows subgoals of {sizes[0]} coordinates, but {high.name} "
            f"on {task} sets subgoals of {sizes[1]}. Choose levels with the same goal space."
        )
    handover, settings = choose_handover(body, low, high, k=choices.k)
    full = make_full_batch(1, body, task, low.body_options, options)
    levels = {"low": plan_actor(low, low_view(full.body))}
    levels["high"] = plan_actor(high, high_view(full, handover))
    if low.delta_max is not None and handover.delta_max > low.delta_max and not handover.absolute_skill:
        notes.append(
            f"{high.name} sets subgoals up to {handover.delta_max:g} away, "
            f"but {low.name} was trained only up to {low.delta_max:g}."
        )
    env = _full_env(low, task, options)
    # The ideal low level is the same for every body, so one body's id serves them all.
    ideal_env = EnvSpec(id=parts.env_id("Full", "point", task), kwargs={**options, "ideal": True})
    ideal = Runnable(composed_spec({"high": levels["high"]}, handover), ideal_env)
    task_source = "your" if choices.task else "the high level's"
    env_setting = Setting(name="env", value=env.id, source=f"the low level's body, {task_source} task")
    return PairPlan(
        body=body,
        real=Runnable(composed_spec(levels, handover), env),
        ideal=ideal if sizes[0] == 2 else None,
        settings=(*settings, env_setting),
        notes=(*notes, *low.moved_partners(), *high.moved_partners()),
    )


def plan_flat(flat: Level, choices: PairOptions) -> PairPlan:
    body = _body_of(flat)
    task, options, notes = _task_of(flat, choices)
    policy = plan_actor(flat, full_view(make_full_batch(1, body, task, flat.body_options, options)))
    real = Runnable(policy, _full_env(flat, task, options))
    return PairPlan(body=body, real=real, ideal=None, settings=(), notes=tuple(notes))


def known_task(name: str) -> str:
    """The registered spelling of a task's name, given in any case."""
    task = next((known for known in parts.TASKS if known.lower() == name.lower()), name)
    parts.task_class(task)
    return task


def _body_of(level: Level) -> str:
    # Its Ant is not ours, and a network that happened to fit ours would score nonsense.
    if level.format == "bot_transfer" and level.body not in parts.BODIES:
        raise UsageError(
            f"{level.name} is a bot_transfer run on the body '{level.body}', which Rollscope does not have. "
            f"Give --import a module that calls register_body('{level.body}', ...)."
        )
    parts.body_class(level.body)
    return level.body


def _task_of(level: Level, choices: PairOptions) -> tuple[str, dict[str, Any], list[str]]:
    task = known_task(choices.task or str(level.task))
    options, notes = dict(level.task_options) if task == level.task else {}, []
    if task != level.task:
        notes.append(f"{level.family} was trained on {level.task}, not on {task}.")
    if task != "waypoints" and options.get("sample_goals") and "sample_goals" not in choices.task_options:
        options["sample_goals"] = False
        notes.append(f"{level.family} was trained with sampled goals, and is scored on the fixed one.")
    return task, options | dict(choices.task_options), notes


def _full_env(level: Level, task: str, options: Mapping[str, Any]) -> EnvSpec:
    body_options = {"body_options": dict(level.body_options)} if level.body_options else {}
    return EnvSpec(id=parts.env_id("Full", level.body, task), kwargs={**options, **body_options})


def plan_sweep(lineups: Sequence[Lineup], options: PairOptions) -> SweepPlan:
    records: dict[str, RolloutRecord] = {}
    cells = []
    for one in lineups:
        pairs = [_planned_pair(low, high, options, records) for low, high in one.pairs]
        cells.append(PlannedCell(one.low, one.high, options.task or one.task, one.label, one.error, pairs))
    return SweepPlan(cells, list(records.values()))


def _planned_pair(
    low: Run | None, high: Run, options: PairOptions, records: dict[str, RolloutRecord]
) -> PlannedPair:
    """The rollouts that it needs are added to `records`."""

    def add(name: str, source: str, what: Runnable, notes: tuple[str, ...], versions: dict[str, str]) -> str:
        episodes = RolloutOptions(episodes=options.episodes, seed=options.seed)
        record = plan_weightless(name, what.policy, what.env, notes, episodes)
        assert record.spec is not None
        spec = replace(record.spec, code={**record.spec.code, **versions})
        record = replace(record, policy=source, spec=spec)
        records[record.id] = record
        return record.id

    low_name, low_seed = (low.name, low.seed) if low else (None, None)
    pair = PlannedPair(low=low_name, high=high.name, low_seed=low_seed, high_seed=high.seed)
    if high.level is None:
        return replace(pair, error=high.problem)
    if low and low.level is None:
        return replace(pair, error=low.problem)
    try:
        plan = (
            plan_pair(low.level, high.level, options) if low and low.level else plan_flat(high.level, options)
        )
        source = " + ".join(short_path(run.path) for run in (low, high) if run)
        rollout = add(pair.name, source, plan.real, plan.notes, _simulator_version(plan.body))
        ideal = None
        if options.diagnose and plan.ideal is not None:
            ideal = add(f"ideal + {high.name}", f"ideal + {short_path(high.path)}", plan.ideal, (), {})
    except RollscopeError as error:
        return replace(pair, error=str(error))
    pair = replace(pair, body=plan.body, high_body=high.level.body)
    return replace(pair, rollout=rollout, ideal=ideal, settings=plan.settings, notes=plan.notes)


def _simulator_version(body: str) -> dict[str, str]:
    if (package := parts.body_class(body).simulator) is None:
        return {}
    try:
        return {package: importlib.metadata.version(package)}
    except importlib.metadata.PackageNotFoundError as error:
        raise missing_extra(f"The {body}", package) from error
