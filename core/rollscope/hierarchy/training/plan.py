"""From a request to train a level to its env, its partners and its Stable-Baselines3 model, all checked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

import rollscope.envs.registration  # noqa: F401  A level's env is made by its id.
from rollscope.envs.batch import Batchable
from rollscope.envs.hierarchy.parts import BODIES, TASKS, env_id, task_class
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.checkpoints.sb3_zip import WEIGHTS_ENTRY
from rollscope.formats.hierarchy_runs.level import Level, Role
from rollscope.formats.limits import MAX_UNPACKED_BYTES, open_zip, read_entry
from rollscope.formats.torch_files import tensors_from_bytes
from rollscope.hierarchy.families import choose_handover
from rollscope.hierarchy.options import DsacConfig, LevelConfig, TaskConfig, read_task_options
from rollscope.hierarchy.partner_envs import partner_level, partner_low

_VIEWS: Mapping[str, tuple[str, Role]] = {
    "low": ("Low", "low"),
    "dsac": ("Discriminator", "low"),
    "low-finetune": ("LowFinetune", "low"),
    "high": ("High", "high"),
    "kl": ("High", "high"),
    "flat": ("Full", "flat"),
}
# Options that only help a level to learn. Evaluation and composition run the task without them.
_TRAINING_AIDS = ("sample_starts",)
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


@dataclass(frozen=True, kw_only=True)
class LevelPlan:
    config: LevelConfig
    seed: int
    role: Role
    body: str
    task: str | None
    env_id: str
    env_kwargs: Mapping[str, Any]
    time_limit: int
    algorithm: str
    partners: Mapping[str, Level]
    start_from: Level | None
    handover: Mapping[str, Any]
    """`k`, `delta_max` and `epsilon_low`, as the run will record them."""

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.body, self.task, self.config.METHOD))) + f"_s{self.seed}"

    def make_env(self, *, aids: bool = True) -> Batchable:
        kwargs = self.env_kwargs if aids else without_aids(self.env_kwargs)
        try:
            env = gym.make(self.env_id, disable_env_checker=True, **kwargs).unwrapped
        except TypeError as error:
            cause = str(error).partition(" was raised from")[0]
            raise UsageError(f"{self.env_id} refused its options: {cause}.") from error
        assert isinstance(env, Batchable)
        return env


def without_aids(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in kwargs.items() if key not in _TRAINING_AIDS}


def plan_level(config: LevelConfig, seed: int = 0) -> LevelPlan:
    method, (body, task) = config.METHOD, _body_and_task(config.env)
    if method in ("high", "flat") and task is None:
        raise UsageError(f"'{method}' needs a task as well as a body, such as {body}-maze.")
    view, role = _VIEWS[method]
    partners = _partners(config, body, task, seed)
    low, high = partners.get("low"), partners.get("high")
    task = None if view in ("Low", "Discriminator") else task or (high.task if high else None)
    start_from = {"kl": high, "low-finetune": low}.get(method)
    if start_from is not None:
        _check_can_continue(start_from, config)

    kwargs: dict[str, Any] = {"wobble_penalty": 5.0} if role == "low" else {}
    if task is not None:
        task_class(task)
        if high is not None and high.task == task:
            kwargs |= high.task_options
        if task == "maze" and view != "LowFinetune":
            kwargs["sample_starts"] = True
    kwargs |= {**_view_options(config), **config.env_kwargs}
    handover, _ = choose_handover(
        body, low, high, k=config.k or kwargs.get("k"), delta_max=kwargs.get("delta_max")
    )
    if view == "High":
        kwargs |= {"k": handover.k, "delta_max": handover.delta_max}
    if frozen := {"High": "low", "LowFinetune": "high", "Discriminator": "expert"}.get(view):
        kwargs[frozen] = str(partners[frozen].model)

    identifier = env_id(view, body, task or "")
    # A low level is fine-tuned on subgoals that last as long as they do in use.
    usual_limit = handover.k if view == "LowFinetune" else gym.spec(identifier).max_episode_steps
    tolerance = kwargs.get("epsilon_low", handover.epsilon_low)
    plan = LevelPlan(
        config=config,
        seed=seed,
        role=role,
        body=body,
        task=task,
        env_id=identifier,
        env_kwargs=kwargs,
        time_limit=config.time_limit or int(usual_limit or 0),
        algorithm=str(start_from.algorithm).lower() if start_from else getattr(config, "algorithm", "sac"),
        partners=partners,
        start_from=start_from,
        handover={"k": handover.k, "delta_max": handover.delta_max, "epsilon_low": tolerance},
    )
    plan.make_env()
    return plan


def _body_and_task(env: str) -> tuple[str, str | None]:
    """From `ant`, `ant-maze`, `AntMaze_High` or `rollscope/AntMaze_High-v0`."""

    def stem(text: str) -> str:
        bare = re.sub(r"^rollscope/|_(low|high|full|discriminator|lowfinetune)(-v0)?$", "", text.lower())
        return re.sub(r"[-_ ]", "", bare)

    choices = [(body, task) for body in BODIES for task in (None, *TASKS)]
    exact = [(body, task) for body, task in choices if env == "-".join(filter(None, (body, task)))]
    found = exact or [
        (body, task) for body, task in choices if stem(env_id("Low", body, task or "")) == stem(env)
    ]
    if not found:
        raise UsageError(
            f"'{env}' names no body. Give one of {', '.join(BODIES)}, followed where a task is needed by "
            f"{' or '.join(f'-{task}' for task in TASKS)}, as in ant-maze."
        )
    return found[0]


def _view_options(config: LevelConfig) -> dict[str, Any]:
    if isinstance(config, DsacConfig):
        return {
            "discrim_online": not config.discrim_offline,
            "discrim_time_limit": config.discrim_time_limit,
            "discrim_early_low_term": config.discrim_early_low_term,
        }
    return read_task_options(config.maze, config.goals) if isinstance(config, TaskConfig) else {}


def _partners(config: LevelConfig, body: str, task: str | None, seed: int) -> dict[str, Level]:
    paths, partners = vars(config), {}
    if "high" in paths:
        task = task or (None if paths["high"] else "waypoints")
        partners["high"] = partner_level(paths["high"], "high", "point", task, seed)
    if "low" in paths:
        partners["low"] = partner_low(paths["low"], body, seed)
    if "expert" in paths:
        partners["expert"] = partner_level(paths["expert"], "low", "point", seed=seed)
    return partners


def _check_can_continue(level: Level, config: LevelConfig) -> None:
    allowed = ("sac",) if config.METHOD == "kl" else ("sac", "ppo")
    if level.format != "rollscope" or str(level.algorithm).lower() not in allowed:
        wanted = " or ".join(name.upper() for name in allowed)
        raise MismatchError(
            f"'{config.METHOD}' carries on from a Stable-Baselines3 {wanted} model, but {level.name} is "
            f"{level.algorithm or 'of an unknown algorithm'} from {level.format}. Train it here first."
        )


def hyperparameters(plan: LevelPlan) -> dict[str, Any]:
    defaults: dict[str, Any] = {"net_arch": [64, 64], **(_PPO if plan.algorithm == "ppo" else _SAC)}
    own = _BY_METHOD.get(plan.config.METHOD, {})
    defaults |= {key: value for key, value in own.items() if key in defaults}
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
    arrays = tensors_from_bytes(content, source=level.model)
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _hidden_sizes(weights: Mapping[str, torch.Tensor]) -> list[int]:
    hidden = re.compile(r"(actor\.latent_pi|mlp_extractor\.policy_net)\.\d+\.bias")
    return [len(tensor) for name, tensor in weights.items() if hidden.fullmatch(name)]


class _ScaledRewards(VecEnvWrapper):
    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, done, infos = self.venv.step_wait()
        return observations, rewards * _TASK_REWARD_SCALE, done, infos
