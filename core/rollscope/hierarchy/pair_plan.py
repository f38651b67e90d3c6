"""How one low level and one high level are to be run. What cannot be is refused here, before any episode."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import rollscope.envs.registration  # noqa: F401
from rollscope.envs.hierarchy import parts
from rollscope.envs.hierarchy.full_view import make_full_batch
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.hierarchy_runs.actors import full_view, high_view, low_view, plan_actor
from rollscope.formats.hierarchy_runs.composed import composed_spec
from rollscope.formats.hierarchy_runs.level import Level
from rollscope.hierarchy.handover import Setting, choose_handover
from rollscope.specs import EnvSpec, PolicySpec


@dataclass(frozen=True, kw_only=True)
class PairChoices:
    """What the user asked for in place of what the levels say."""

    task: str | None = None
    task_options: Mapping[str, Any] = field(default_factory=dict)
    k: int | None = None


@dataclass(frozen=True, kw_only=True)
class Runnable:
    policy: PolicySpec
    env: EnvSpec


@dataclass(frozen=True, kw_only=True)
class PairPlan:
    body: str
    task: str
    real: Runnable
    ideal: Runnable | None
    """The same high level over the ideal low level, where the task lies in a plane."""
    settings: tuple[Setting, ...]
    notes: tuple[str, ...] = ()


def plan_pair(low: Level, high: Level, choices: PairChoices) -> PairPlan:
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
    levels = {
        "low": plan_actor(low, low_view(full.body)),
        "high": plan_actor(high, high_view(full, handover)),
    }
    if low.delta_max is not None and handover.delta_max > low.delta_max and not handover.absolute_skill:
        notes.append(
            f"{high.name} sets subgoals up to {handover.delta_max:g} away, "
            f"but {low.name} was trained only up to {low.delta_max:g}."
        )
    env = _full_env(low, task, options)
    # The ideal low level is the same for every body, so one body's id serves them all.
    ideal_env = EnvSpec(id=parts.env_id("Full", "point", task), kwargs={**options, "ideal": True})
    ideal = Runnable(policy=composed_spec({"high": levels["high"]}, handover), env=ideal_env)
    task_source = "your" if choices.task else "the high level's"
    env_setting = Setting(name="env", value=env.id, source=f"the low level's body, {task_source} task")
    return PairPlan(
        body=body,
        task=task,
        real=Runnable(policy=composed_spec(levels, handover), env=env),
        ideal=ideal if sizes[0] == 2 else None,
        settings=(*settings, env_setting),
        notes=(*notes, *low.moved_partners(), *high.moved_partners()),
    )


def plan_flat(flat: Level, choices: PairChoices) -> PairPlan:
    body = _body_of(flat)
    task, options, notes = _task_of(flat, choices)
    policy = plan_actor(flat, full_view(make_full_batch(1, body, task, flat.body_options, options)))
    real = Runnable(policy=policy, env=_full_env(flat, task, options))
    return PairPlan(body=body, task=task, real=real, ideal=None, settings=(), notes=tuple(notes))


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


def _task_of(level: Level, choices: PairChoices) -> tuple[str, dict[str, Any], list[str]]:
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
