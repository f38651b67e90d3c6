"""Turns a planned `PolicySpec` into a policy. This may import torch, so it belongs in a worker."""

from typing import Any

import gymnasium as gym

from rollscope.envs.wrappers import stacked_space
from rollscope.errors import FormatError
from rollscope.formats.checkpoints.interface import SelfPlannedFormat
from rollscope.formats.checkpoints.statistics import read_statistics
from rollscope.formats.checkpoints.table import find_format
from rollscope.policies.normalised import NormalisedPolicy
from rollscope.policies.protocol import Policy
from rollscope.specs import PolicySpec


def load_checkpoint_policy(spec: PolicySpec, env: gym.Env[Any, Any]) -> Policy:
    """`env` is the wrapped env. For a single agent, only its spaces are used."""
    form = find_format(spec.kind)
    if form is None:
        raise FormatError(f"This version cannot run a policy of kind '{spec.kind}'. Upgrade Rollscope.")
    if isinstance(form, SelfPlannedFormat):
        return form.load(spec, env)
    stack = spec.options.get("stack", 1)
    observations = stacked_space(env.observation_space, stack) if stack > 1 else env.observation_space
    policy = form.load(spec, observations, env.action_space)
    if "statistics" not in spec.files:
        return policy
    statistics = read_statistics(spec.files["statistics"].verified_path(), spec.options.get("goal_keys", ()))
    moments = statistics.observations
    return policy if moments is None else NormalisedPolicy(policy, moments, stack)
