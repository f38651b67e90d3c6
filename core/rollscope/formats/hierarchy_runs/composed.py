"""A high level and a low level, acting together as one ordinary policy on the Full view."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rollscope.envs.hierarchy.body import Body, lengths
from rollscope.envs.hierarchy.full_env import FullEnv
from rollscope.envs.hierarchy.glider import glide
from rollscope.envs.hierarchy.high_view import Actor, Handover
from rollscope.envs.hierarchy.low_view import low_observations
from rollscope.episode import Array
from rollscope.formats.hierarchy_runs.actors import high_view, load_actor, low_view
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.specs import PolicySpec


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
            subgoals = np.where(
                decide[:, None], self._handover.subgoals(positions, self._high(task)), subgoals
            )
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
