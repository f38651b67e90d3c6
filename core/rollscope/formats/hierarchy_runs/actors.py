"""A level's network: described, checked against its view, and loaded alone or composed with another."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rollscope.envs.batch import symmetric_box, unbounded_box
from rollscope.envs.hierarchy.full_env import FullEnv
from rollscope.envs.hierarchy.full_view import FullBatch
from rollscope.envs.hierarchy.low_view import low_observations
from rollscope.envs.hierarchy.partner_views import Actor, Handover
from rollscope.envs.hierarchy.planar import glide
from rollscope.envs.hierarchy.protocol import Body, lengths
from rollscope.envs.spaces import describe_space
from rollscope.episode import Array
from rollscope.errors import FormatError, MismatchError
from rollscope.files import short_path
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.hierarchy_runs import read_level
from rollscope.formats.hierarchy_runs.level import Level
from rollscope.formats.plan import Fact
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.rollout_options import Overrides
from rollscope.specs import FileRef, PolicySpec


class Spaces(NamedTuple):
    """What a level must take and give."""

    name: str
    observation_space: gym.spaces.Box
    action_space: gym.spaces.Box


def low_view(body: Body) -> Spaces:
    observations = unbounded_box(body.state_size + body.goal_size)
    return Spaces("its body's Low view", observations, symmetric_box(body.action_size))


def high_view(full: FullBatch, handover: Handover) -> Spaces:
    actions = symmetric_box(full.body.goal_size, handover.delta_max)
    return Spaces("the task's High view", unbounded_box(full.task_size), actions)


def full_view(full: FullBatch) -> Spaces:
    return Spaces("the Full view", full.observation_space, full.action_space)


def describe_level(level: Level) -> SavedAgent:
    if level.format == "bot_transfer":
        from rollscope.formats.checkpoints.sb2 import describe_sb2

        return describe_sb2(level.model, Overrides())
    from rollscope.formats.checkpoints.sb3 import describe_sb3

    return describe_sb3(level.model, Overrides())


def plan_actor(level: Level, view: Spaces) -> PolicySpec:
    """Reads no weights and imports no torch."""
    agent = describe_level(level)
    if agent.obstacle is not None:
        raise agent.obstacle
    network = [fact.value for fact in agent.facts if fact.section == "Network"]
    if any("Recurrent" in text or "Lstm" in text for text in network):
        raise MismatchError(f"{level.name} is recurrent, and a level runs without memory. Give another.")
    if not agent.fits(view.observation_space, view.action_space):
        takes, gives = agent.describe_spaces()
        raise MismatchError(
            f"{level.name} takes {takes} and gives {gives}, but {view.name} has the observations "
            f"{describe_space(view.observation_space)} and the actions {describe_space(view.action_space)}. "
            "Choose levels with the same goal space, and the body and task that they were made for."
        )
    files = dict(agent.files)
    if (statistics := _statistics_file(level)) is not None:
        files["statistics"] = statistics
    elif level.normalised:
        raise FormatError(
            f"{level.name} was trained on normalised observations, but {level.folder} has no statistics. "
            "Put its VecNormalize file there as vecnormalize.pkl."
        )
    refs = {role: FileRef.of(path) for role, path in files.items()}
    return PolicySpec(kind=agent.kind, files=refs, options=agent.options)


def _statistics_file(level: Level) -> Path | None:
    found = (path for path in sorted(level.folder.glob("*.pkl")) if "normaliz" in path.name.lower())
    return next(found, None)


def load_actor(spec: PolicySpec, view: Spaces) -> Actor:
    from rollscope.formats.checkpoints.loading import load_checkpoint_policy

    spaces_only: gym.Env[Array, Array] = gym.Env()
    spaces_only.observation_space, spaces_only.action_space = view.observation_space, view.action_space
    policy = load_checkpoint_policy(spec, spaces_only)
    if spec.kind == "sb3":
        from rollscope.policies.numpy_actor import numpy_actor

        # A policy that normalises its observations wraps its network, and so takes the general way.
        if (quick := numpy_actor(getattr(policy, "network", None))) is not None:
            return quick

    def act(observations: Array) -> Array:
        count = len(observations)
        step = PolicyInput(
            observations=observations, starts=np.ones(count, bool), rngs=[None] * count, greedy=True
        )
        return policy.act(step).actions

    return act


def frozen_actor(level: Level, view: Spaces) -> Actor:
    return load_actor(plan_actor(level, view), view)


class _Plan(NamedTuple):
    subgoals: Array
    ages: Array


class ComposedPolicy:
    """Signals: `subgoal`, the position that the low level is heading for, and `decision`, true on the
    steps where the high level has just chosen it. Both levels act greedily.
    """

    batch_size = 32

    def __init__(self, low: Actor, high: Actor, handover: Handover, body: Body) -> None:
        self._low, self._high, self._handover = low, high, handover
        self._state_size, self._goal_size = body.state_size, body.goal_size

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        assert isinstance(step.observations, np.ndarray)
        size = self._state_size
        states, task = step.observations[:, :size], step.observations[:, size + 2 :]
        cos, sin = step.observations[:, size], step.observations[:, size + 1]
        positions = task[:, : self._goal_size]
        subgoals, ages = step.state or _Plan(positions, np.zeros(len(positions), dtype=int))

        arrived = lengths(subgoals - positions) < self._handover.epsilon_low
        decide = step.starts | arrived | (ages >= self._handover.k)
        if any(step.rngs[row] is not None for row in np.flatnonzero(decide).tolist()):
            chosen = self._handover.subgoals(positions, self._high(task))
            subgoals = np.where(decide[:, None], chosen, subgoals)
        return PolicyOutput(
            actions=self._low(low_observations(states, cos, sin, subgoals - positions)),
            signals={"subgoal": subgoals, "decision": decide},
            state=_Plan(subgoals, np.where(decide, 1, ages + 1)),
        )


def composed_spec(levels: Mapping[str, PolicySpec], handover: Handover) -> PolicySpec:
    """`levels` has `high`, and `low` unless the ideal low level is to stand in."""
    return PolicySpec(
        kind="composed",
        files={f"{level}/{role}": ref for level, spec in levels.items() for role, ref in spec.files.items()},
        options={
            "handover": asdict(handover),
            **{level: {"kind": spec.kind, "options": spec.options} for level, spec in levels.items()},
        },
    )


def load_high(spec: PolicySpec, env: FullEnv) -> tuple[Actor, Handover]:
    handover = Handover(**spec.options["handover"])
    return load_actor(_level_spec(spec, "high"), high_view(env.batch, handover)), handover


def load_composed(spec: PolicySpec, env: gym.Env[Any, Any]) -> ComposedPolicy:
    full = env.unwrapped
    assert isinstance(full, FullEnv)
    body = full.batch.body
    low = load_actor(_level_spec(spec, "low"), low_view(body)) if "low" in spec.options else glide
    return ComposedPolicy(low, *load_high(spec, full), body)


def _level_spec(spec: PolicySpec, level: str) -> PolicySpec:
    prefix = f"{level}/"
    files = {role.removeprefix(prefix): ref for role, ref in spec.files.items() if role.startswith(prefix)}
    return PolicySpec(files=files, **spec.options[level])


def level_facts(model: Path) -> list[Fact]:
    """Needs neither the level's body nor its task."""
    level = read_level(model)
    agent = describe_level(level)
    partners = {
        f"Its {role} level": short_path(path) + ("" if path.is_dir() else " (no longer there)")
        for role, path in level.partners.items()
    }
    stated = {
        "Role": level.role,
        "Method": level.method,
        "Trained on": level.env,
        "Body": level.body,
        **level.body_options,
        "Task": level.task,
        **level.task_options,
        "k": level.k,
        "Subgoal range": level.delta_max,
        **partners,
    }
    source = "level.json" if level.format == "rollscope" else "its params"
    spaces = zip(("Observations", "Actions"), agent.describe_spaces(), strict=True)
    known = {name: str(value) for name, value in stated.items() if value is not None}
    return [
        *(Fact(section="Env", name=name, value=value, source=source) for name, value in known.items()),
        *(Fact(section="Spaces", name=name, value=value, source=model.name) for name, value in spaces),
        *agent.facts,
    ]
