"""The checkpoint format of teams: lists model files, and plans a whole team on its task."""

import re
from pathlib import Path
from typing import Any

import gymnasium as gym

from rollscope.envs.teams.catalog import (
    env_notes,
    joint_spaces,
    task_name,
    task_options,
    team_env,
)
from rollscope.envs.teams.options import TASK_IDS, option_names, own_task
from rollscope.envs.teams.own_tasks import PARTICLE_TASKS
from rollscope.errors import FormatError, RollscopeError, UsageError
from rollscope.formats.checkpoints.env_names import env_problem
from rollscope.formats.checkpoints.interface import FoundFile, SelfPlannedFormat
from rollscope.formats.items import Item
from rollscope.formats.plan import AgentPlan, Fact
from rollscope.formats.teams import layout
from rollscope.formats.teams.layout import TEAM
from rollscope.formats.teams.model_files import TeamModel, find_origin, read_team_model
from rollscope.formats.teams.seats import Seat, check_seat, load_team, team_spec
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import Overrides
from rollscope.specs import EnvSpec, PolicySpec

# The research code records these even for a task that does not take them.
_WRITTEN_FOR_ANY_TASK = {"use_dense_rewards", "use_discrete_action", "use_max_speed", "episode_length"}
_BOUNCE_WITHOUT_CLOCK = 10
_REBUILT = "It was trained elsewhere, and ran on Rollscope's own {task}, where it may score differently."


def recognise_team(file: FoundFile) -> Item | None:
    if not file.name.endswith((".pt", ".pth")):
        return None
    in_run = layout.WORLD_PARAMS in file.folder.files or file.folder.path.name == layout.INCREMENTALS
    is_named = in_run and layout.parse_model_name(file.name)
    return _item(file.path) if is_named or re.search(b"init_dict|agent_params", file.opening[:1024]) else None


def _item(path: Path) -> Item:
    try:
        model = read_team_model(path, with_numbers=False)
        origin = find_origin(path, model)
    except FormatError as error:
        return Item(path=str(path), kind="checkpoint", format=TEAM, run=str(path.parent), problem=str(error))
    task = origin.env and (own_task(origin.env) or origin.env)
    env = task and TASK_IDS.get(task, task)
    return Item(
        path=str(path),
        kind="checkpoint",
        format=TEAM,
        run=str(origin.run),
        env=env,
        algorithm=model.algorithm,
        seed=origin.seed,
        step=origin.episodes,
        problem=env_problem(env) if env else _no_env(path),
        details={"role": origin.role, "agents": len(model.actors), "task": task},
    )


def _no_env(path: Path) -> str:
    return f"{path} does not name its task. Give one with --env, or put its {layout.ENV_PARAMS} beside it."


def plan_team(item: Item, overrides: Overrides) -> AgentPlan:
    path = Path(item.path)
    if overrides.describes_weights or overrides.statistics not in (None, "none"):
        raise UsageError(f"{path} describes its own networks and is not normalised. Leave those options out.")
    model = read_team_model(path, with_numbers=False)
    env, notes = _choose_env(path, model, overrides)
    seats = [Seat(path, agent) for agent in range(len(model.actors))]
    joint, task = joint_spaces(env), task_name(env)
    for seat in seats:
        check_seat(seat, model, seat.agent, joint, task)
    if not model.own and task in PARTICLE_TASKS:
        notes = (*notes, _REBUILT.format(task=task))
    return AgentPlan(item=item, policy=team_spec(seats), env=env, notes=notes)


def fitting_tasks(item: Item) -> list[str]:
    """Its own env alone: another task's observations mean other things, even where they are as many."""
    try:
        return [plan_team(item, Overrides()).env.id]
    except RollscopeError:
        return []


def team_facts(item: Item) -> list[Fact]:
    path = Path(item.path)
    model = read_team_model(path, with_numbers=False)
    origin, facts = find_origin(path, model), []
    for index, actor in enumerate(model.actors):
        width, masks = len(actor.weights["fc1.bias"]), len(actor.weights.get("emb.bias", ()))
        layers = [
            *(["image encoder"] if actor.encoder else []),
            str(actor.input_size),
            f"{width} under one of {masks} masks" if masks else str(width),
            str(width),
            f"{actor.action_size} {'discrete' if model.discrete else 'continuous'} actions"
            + (f" for each of {actor.heads} agents" if actor.heads > 1 else ""),
        ]
        facts.append(
            Fact(section="Network", name=f"Agent {index}", value=" → ".join(layers), source=path.name)
        )
    trained = {"Trained on": origin.env or "not recorded", **origin.options}
    facts += [
        Fact(section="Env", name=name, value=str(value), source=origin.source)
        for name, value in trained.items()
    ]
    return facts + [
        Fact(section="Hyperparameters", name=str(name), value=str(value)[:300], source=path.name)
        for name, value in model.settings.items()
        if isinstance(value, str | int | float)
    ]


def _choose_env(path: Path, model: TeamModel, overrides: Overrides) -> tuple[EnvSpec, tuple[str, ...]]:
    origin = find_origin(path, model)
    name = (overrides.env or origin.env or "").strip()
    if not name:
        raise UsageError(_no_env(path))
    is_own = origin.env is None or _env_id(origin.env) == _env_id(name)
    options = dict(origin.options) if is_own else {"use_discrete_action": model.discrete}
    if not (is_own and model.own):
        kind = task_options(name)
        unused = _WRITTEN_FOR_ANY_TASK - set(option_names(kind) if kind else ())
        options = {key: value for key, value in options.items() if key not in unused}
    if own_task(name) == "bounce" and not model.own and model.actors[0].input_size == _BOUNCE_WITHOUT_CLOCK:
        options["time_as_offset"] = True
    env = team_env(name, {**options, **overrides.env_kwargs})
    moved = () if is_own else (f"It was trained on {origin.env}, not on {env.id}.",)
    return env, (*moved, *env_notes(env))


def _env_id(name: str) -> str:
    return TASK_IDS.get(own_task(name) or "", name)


def _load(spec: PolicySpec, env: gym.Env[Any, Any]) -> Policy:
    return load_team(spec, env.get_wrapper_attr("joint"), env.spec.id if env.spec else "the env")


FORMAT = SelfPlannedFormat(
    recognise=recognise_team, plan=plan_team, facts=team_facts, fitting_envs=fitting_tasks, load=_load
)
