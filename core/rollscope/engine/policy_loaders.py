"""Turns a `PolicySpec` into a policy. Kinds of checkpoint are in `formats/checkpoints/table.py`."""

from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym

from rollscope.engine.fast_paths import load_for_paths
from rollscope.engine.tapped_env import TappedEnv
from rollscope.formats.checkpoints.loading import load_checkpoint_policy
from rollscope.policies.babyai_bot import BotPolicy
from rollscope.policies.baselines import NoopPolicy, RandomPolicy
from rollscope.policies.protocol import Policy
from rollscope.specs import PolicySpec, RolloutSpec


def load_policy(spec: RolloutSpec, env: gym.Env[Any, Any] | None = None) -> Policy:
    """Give the `env` that it is to play in, if one exists: making another might disturb it."""
    if env is not None:
        return load_for_paths(spec, partial(_load, spec.policy, env), env.action_space)
    return load_for_paths(spec, partial(_load_in_new_env, spec))


def _load_in_new_env(spec: RolloutSpec) -> Policy:
    with closing(TappedEnv(spec.env).env) as env:
        return _load(spec.policy, env)


def _load(spec: PolicySpec, env: gym.Env[Any, Any]) -> Policy:
    match spec.kind:
        case "noop":
            return NoopPolicy(env.action_space)
        case "random":
            return RandomPolicy(env.action_space)
        case "bot":
            return BotPolicy()
        case "composed":
            from rollscope.formats.hierarchy_runs.actors import load_composed

            return load_composed(spec, env)
        case _:
            return load_checkpoint_policy(spec, env)
