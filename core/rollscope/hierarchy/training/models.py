"""Builds the Stable-Baselines3 model for one level: small nets, many envs, few updates per step."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rollscope.errors import MismatchError, UsageError
from rollscope.formats.checkpoints.sb3_zip import WEIGHTS_ENTRY
from rollscope.formats.hierarchy_runs.level import Level
from rollscope.formats.limits import MAX_UNPACKED_BYTES, open_zip, read_entry
from rollscope.formats.torch_files import tensors_from_bytes
from rollscope.hierarchy.training.plan import LevelPlan

_PPO = {
    "n_envs": 64,
    "n_steps": 64,
    "batch_size": 512,
    "n_epochs": 5,
    "gamma": 0.97,
    "gae_lambda": 0.9,
    "ent_coef": 0.003,
    "learning_rate": 1.5e-3,
    "log_std_init": -1.2,
}
_SAC = {
    "n_envs": 32,
    "gradient_steps": 2,
    "batch_size": 256,
    "gamma": 0.95,
    "tau": 0.02,
    "learning_rate": 2e-3,
    "learning_starts": 3200,
    "ent_coef": "auto_0.1",
}
_BY_METHOD: Mapping[str, Mapping[str, Any]] = {
    "low": {"gamma": 0.97},
    "dsac": {"gamma": 0.97},
    "flat": {"gamma": 0.99, "gae_lambda": 0.95, "log_std_init": -0.5},
    "kl": {"learning_starts": 0, "learning_rate": 1e-3},
    "low-finetune": {"gamma": 0.97, "learning_starts": 0, "learning_rate": 5e-4},
}
# A task pays 100 or 1000 at a time, which a small critic takes far too long to grow to.
_TASK_REWARD_SCALE = 0.02


def hyperparameters(plan: LevelPlan) -> dict[str, Any]:
    defaults: dict[str, Any] = {"net_arch": [64, 64], **(_PPO if plan.algorithm == "ppo" else _SAC)}
    defaults |= {
        key: value for key, value in _BY_METHOD.get(plan.config.METHOD, {}).items() if key in defaults
    }
    if plan.start_from is not None:
        defaults["net_arch"] = _hidden_sizes(_weights(plan.start_from))
    return defaults | plan.config.model_arguments


def build_model(plan: LevelPlan, env: VecEnv, settings: Mapping[str, Any], device: str) -> PPO | SAC:
    """The learning rate falls linearly to zero, so the last model is a settled one."""
    arguments = {key: value for key, value in settings.items() if key != "n_envs"}
    policy_kwargs: dict[str, Any] = {
        key: arguments.pop(key) for key in ("net_arch", "log_std_init") if key in arguments
    }
    if plan.algorithm == "ppo":
        # Rewards only, so a level needs no statistics to run.
        env = VecNormalize(env, norm_obs=False, gamma=arguments["gamma"], clip_reward=100)
    else:
        arguments.setdefault("buffer_size", min(plan.config.steps + env.num_envs, 1_000_000))
        if plan.role != "low":
            env = _ScaledRewards(env)
    try:
        arguments["learning_rate"] = LinearSchedule(float(arguments["learning_rate"]), 0, 1)
        algorithm = PPO if plan.algorithm == "ppo" else SAC
        model = algorithm(
            "MlpPolicy", env, policy_kwargs=policy_kwargs, seed=plan.seed, device=device, **arguments
        )
    except (TypeError, ValueError, AssertionError, AttributeError) as error:
        raise UsageError(f"{plan.algorithm.upper()} refused its hyperparameters: {error}") from error
    _fuse_optimisers(model)
    if plan.start_from is not None:
        try:
            model.policy.load_state_dict(_weights(plan.start_from))
        except RuntimeError as error:
            raise MismatchError(
                f"The weights of {plan.start_from.name} do not fit {plan.env_id}: {error}"
            ) from error
    return model


def _fuse_optimisers(model: PPO | SAC) -> None:
    """With nets this small, Adam's Python loop over the tensors is a large part of each update."""
    for module in model.policy.modules():
        for group in getattr(getattr(module, "optimizer", None), "param_groups", ()):
            group["fused"] = True


def _weights(level: Level) -> dict[str, torch.Tensor]:
    with open_zip(level.model) as archive:
        content = read_entry(archive, WEIGHTS_ENTRY, MAX_UNPACKED_BYTES, source=level.model)
    return {
        name: torch.tensor(array) for name, array in tensors_from_bytes(content, source=level.model).items()
    }


def _hidden_sizes(weights: Mapping[str, torch.Tensor]) -> list[int]:
    hidden = re.compile(r"(actor\.latent_pi|mlp_extractor\.policy_net)\.\d+\.bias")
    return [len(tensor) for name, tensor in weights.items() if hidden.fullmatch(name)]


class _ScaledRewards(VecEnvWrapper):
    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, done, infos = self.venv.step_wait()
        return observations, rewards * _TASK_REWARD_SCALE, done, infos
