"""Whether an env could have given an observation, and whether two versions of it behave alike."""

import json
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import make_env, spec_as_json, view_of
from rollscope.episode import Array
from rollscope.records import from_json
from rollscope.specs import EnvSpec

_EPISODES, _STEPS = 12, 20
_SLACK = 0.05
_LEAP = 3
"""A change this many times the largest that random play makes in a step is no step."""

# Inputs whose squares add up to 1: a sine with its cosine, or a quaternion.
_UNIT_LENGTH = {
    "Pendulum": [[0, 1]],
    "Acrobot": [[0, 1], [2, 3]],
    "Reacher": [[0, 2], [1, 3]],
    "InvertedDoublePendulum": [[1, 3], [2, 4]],
    **{body: [[1, 2, 3, 4]] for body in ("Ant", "Humanoid", "HumanoidStandup")},
}
_SWITCHES = {
    **{name: [6, 7] for name in ("LunarLander", "LunarLanderContinuous")},
    **{name: [8, 13] for name in ("BipedalWalker", "BipedalWalkerHardcore")},
}
# The ranges of the first inputs while an episode lasts. Joints are given half a radian past their limits.
_LEG = [(-3.2, 0.5), (-3.2, 0.5), (-1.3, 1.3)]
_RANGES = {
    "CartPole": [(-2.4, 2.4), (-np.inf, np.inf), (-0.21, 0.21)],
    "InvertedPendulum": [(-1.5, 1.5), (-0.2, 0.2)],
    "Hopper": [(0.7, 3), (-0.2, 0.2), *_LEG],
    "Walker2d": [(0.8, 2), (-1, 1), *_LEG, *_LEG],
    "HalfCheetah": [
        (-0.8, 1.5), (-np.inf, np.inf),
        (-1.1, 1.6), (-1.3, 1.3), (-0.9, 1.3), (-1.5, 1.2), (-1.7, 1.4), (-1, 1),
    ],
}  # fmt: skip


class _Step(NamedTuple):
    observation: Any
    reward: float | None
    """None at a reset, and at the step that ends an episode."""


def is_surely_raw(spec: EnvSpec, rows: Array) -> bool:
    """Whether observations [n, inputs] keep a rule of the env that no scaling would."""
    name = _stock_name(spec)
    if name in _SWITCHES:
        switches = rows[:, _SWITCHES[name]]
        return bool(np.isin(switches, (0, 1)).all() and switches.any())
    groups = _UNIT_LENGTH.get(name, [])
    return bool(groups) and all(
        np.allclose(np.square(rows[:, group]).sum(1), 1, atol=1e-3) for group in groups
    )


def is_impossible(spec: EnvSpec, rows: Array) -> bool:
    """Whether the env cannot give one of these observations [n, ...], which have the shape of its own."""
    name, space = _stock_name(spec), view_of(spec).observations
    if name in _UNIT_LENGTH:
        return not is_surely_raw(spec, rows)
    if not np.isin(rows[:, _SWITCHES.get(name, [])], (0, 1)).all():
        return True
    if name in _RANGES and not spec.kwargs:
        low, high = np.transpose(_RANGES[name])
        return bool(_outside(rows[:, : len(low)], low, high).any())
    if name in _SWITCHES or not isinstance(space, spaces.Box):
        return False
    if not _outside(rows, space.low, space.high).any():
        return False
    # Many envs declare bounds that they do not keep themselves.
    seen = _random_play(spec_as_json(spec))
    return seen is None or not _outside(seen, space.low, space.high).any()


def cannot_follow(spec: EnvSpec, before: Array, after: Array) -> bool:
    """Whether a row of `after` [n, inputs] is neither a step on from its row of `before`, nor a start."""
    if is_surely_raw(spec, after) or _stock_name(spec) in _SWITCHES:
        return False
    if (seen := _random_play(spec_as_json(spec))) is None:
        return False
    reach = _LEAP * np.abs(np.diff(seen, axis=1)).max(axis=(0, 1)) + _SLACK * seen.std(axis=(0, 1))
    margin = reach + np.ptp(seen[:, 0], axis=0)
    leaps = (np.abs(after - before) > reach).mean(axis=1) >= 0.5
    no_start = _outside(after, seen[:, 0].min(axis=0) - margin, seen[:, 0].max(axis=0) + margin).any(axis=1)
    return bool((leaps & no_start).any())


def behave_alike(first: EnvSpec, second: EnvSpec) -> bool:
    """Whether the same seeds and actions give the same observations and rewards, in a short trial."""
    for seed in range(3):
        ours, theirs = (list(islice(_episode(spec, seed), 3 * _STEPS)) for spec in (first, second))
        if len(ours) != len(theirs) or not all(map(_same_step, ours, theirs)):
            return False
    return True


def _same_step(ours: _Step, theirs: _Step) -> bool:
    return bool(
        np.allclose(ours.observation, theirs.observation, atol=1e-3)
        and np.isclose(ours.reward or 0, theirs.reward or 0, atol=1e-3)
    )


def _stock_name(spec: EnvSpec) -> str:
    """Its name, if it is Gymnasium's own with its usual inputs."""
    registration = find_registration(spec.id)
    is_stock = str(registration.entry_point).startswith("gymnasium.envs.")
    is_changed = any("observation" in name for name in spec.kwargs) or any(
        wrapper.name not in ("zero_contact_forces", "rescale_action") for wrapper in spec.wrappers
    )
    return registration.name if is_stock and not is_changed else ""


def _outside(values: Array, low: Array, high: Array) -> Array:
    slack = _SLACK * np.minimum(1, high.astype(float) - low)
    outside: Array = (values < low - slack) | (values > high + slack)
    return outside


@lru_cache(maxsize=16)
def _random_play(key: str) -> Array | None:
    """[episodes, steps, ...]. An episode that ends early repeats its last observation."""
    spec, episodes = from_json(EnvSpec, json.loads(key)), []
    for seed in range(_EPISODES):
        try:
            seen = [step.observation for step in islice(_episode(spec, seed), _STEPS)]
        except Exception:  # An env may reject a random move. If it is broken, its rollout says so.
            return None
        episodes.append(seen + seen[-1:] * (_STEPS - len(seen)))
    return np.array(episodes)


def _episode(spec: EnvSpec, seed: int) -> Iterator[_Step]:
    with closing(make_env(spec)) as env:
        is_over = False
        env.action_space.seed(seed)
        yield _Step(_numbers(env.observation_space, env.reset(seed=seed)[0]), None)
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            is_over = terminated or truncated
            yield _Step(_numbers(env.observation_space, observation), None if is_over else float(reward))


def _numbers(space: spaces.Space[Any], observation: Any) -> Array:
    flat = observation if isinstance(space, spaces.Box) else spaces.flatten(space, observation)
    return np.array(flat, float)
