"""Chooses how a rollout is computed, and loads its policy that way. The choice is in its cache key.

Kinds of checkpoint are in `formats/checkpoints/table.py`.
"""

from contextlib import closing, nullcontext
from typing import Any, cast

import gymnasium as gym

from rollscope.engine.tapped_env import TappedEnv
from rollscope.envs.factory import view_of
from rollscope.envs.fast import fast_simulator
from rollscope.formats.checkpoints.interface import CheckpointFormat
from rollscope.formats.checkpoints.loading import load_checkpoint_policy
from rollscope.formats.checkpoints.sb3_numpy import load_in_numpy, runs_in_numpy
from rollscope.formats.checkpoints.table import find_format
from rollscope.policies.babyai_bot import BotPolicy
from rollscope.policies.baselines import NoopPolicy, RandomPolicy
from rollscope.policies.devices import chosen_device, prepare_cuda
from rollscope.policies.protocol import Policy
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec


def load_policy(spec: RolloutSpec, env: gym.Env[Any, Any] | None = None) -> Policy:
    """Give the `env` that it is to play in, if one exists: making another might disturb it."""
    if spec.code.get("network") == "numpy":
        actions = view_of(spec.env).actions if env is None else env.action_space
        if policy := load_in_numpy(spec.policy, actions):
            return policy
    with closing(TappedEnv(spec.env).env) if env is None else nullcontext(env) as opened:
        loaded = _load(spec.policy, opened)
    if spec.code.get("device") == "cuda":
        prepare_cuda()
        cast(Any, loaded).move_convolutions("cuda")
    return loaded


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
        case "linked":
            from rollscope.formats.hierarchy_runs.linked import load_linked

            return load_linked(spec, env.observation_space, {})
        case _:
            return load_checkpoint_policy(spec, env)


def simulator_path(policy: PolicySpec, env: EnvSpec) -> dict[str, str]:
    """An entry for `RolloutSpec.code`. Without one, the env is Gymnasium's."""
    # A Python policy may ask to read its env, which a fast simulator does not have.
    simulator = None if policy.kind == "python" else fast_simulator(env)
    return {} if simulator is None else {"simulator": simulator}


def network_path(policy: PolicySpec, env: EnvSpec) -> dict[str, str]:
    """An entry for `RolloutSpec.code`. Without one, a network runs in torch, on the CPU."""
    form = find_format(policy.kind)
    can_move = isinstance(form, CheckpointFormat) and form.runs_on_cuda(policy)
    if can_move and chosen_device() == "cuda" and _shows_images(env):
        return {"device": "cuda"}
    return {"network": "numpy"} if runs_in_numpy(policy) else {}


def _shows_images(env: EnvSpec) -> bool:
    space = view_of(env).observations
    return any(len(part.shape or ()) == 3 for part in getattr(space, "spaces", {"": space}).values())
