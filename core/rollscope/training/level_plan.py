"""Turns a request to train into the view, the partners and the algorithm, checking all three."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

import rollscope.envs.registration  # noqa: F401
from rollscope.envs.batch import Batchable
from rollscope.envs.hierarchy.parts import body_class, env_id, task_class
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.hierarchy_runs.level import Level, Role
from rollscope.hierarchy.handover import choose_handover
from rollscope.hierarchy.partner_envs import partner_level
from rollscope.training.level_config import LevelConfig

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


@dataclass(frozen=True, kw_only=True)
class LevelPlan:
    config: LevelConfig
    role: Role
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
        config = self.config
        return "-".join(filter(None, (config.body, self.task, config.method))) + f"_s{config.seed}"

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


def plan_level(config: LevelConfig) -> LevelPlan:
    body_class(config.body)
    view, role = _VIEWS[config.method]
    partners = _partners(config)
    low, high = partners.get("low"), partners.get("high")
    task = None if view in ("Low", "Discriminator") else config.task or (high.task if high else None)
    start_from = {"kl": high, "low-finetune": low}.get(config.method)
    if start_from is not None:
        _check_can_continue(start_from, config)

    kwargs: dict[str, Any] = {"wobble_penalty": 5.0} if role == "low" else {}
    if task is not None:
        task_class(task)
        if high is not None and high.task == task:
            kwargs |= high.task_options
        if task == "maze" and view != "LowFinetune":
            kwargs["sample_starts"] = True
    kwargs |= config.env_kwargs
    handover, _ = choose_handover(config.body, low, high, k=config.k, delta_max=kwargs.get("delta_max"))
    if view == "High":
        kwargs |= {"k": handover.k, "delta_max": handover.delta_max}
    if frozen := {"High": "low", "LowFinetune": "high", "Discriminator": "expert"}.get(view):
        kwargs[frozen] = str(partners[frozen].model)

    identifier = env_id(view, config.body, task or "")
    # A low level is fine-tuned on subgoals that last as long as they do in use.
    usual_limit = handover.k if view == "LowFinetune" else gym.spec(identifier).max_episode_steps
    usual_algorithm = "sac" if config.method in ("high", "dsac") else "ppo"
    chosen = config.algorithm if config.method in ("low", "high", "flat") else None
    plan = LevelPlan(
        config=config,
        role=role,
        task=task,
        env_id=identifier,
        env_kwargs=kwargs,
        time_limit=config.time_limit or int(usual_limit or 0),
        algorithm=str(start_from.algorithm).lower() if start_from else chosen or usual_algorithm,
        partners=partners,
        start_from=start_from,
        handover={
            "k": handover.k,
            "delta_max": handover.delta_max,
            "epsilon_low": kwargs.get("epsilon_low", handover.epsilon_low),
        },
    )
    plan.make_env()
    return plan


def _partners(config: LevelConfig) -> dict[str, Level]:
    partners = {}
    if config.method in ("kl", "low-finetune"):
        task = config.task or (None if config.high else "waypoints")
        partners["high"] = partner_level(config.high, "high", "point", task, config.seed)
    if config.method in ("high", "kl", "low-finetune"):
        partners["low"] = low = partner_level(config.low, "low", config.body, seed=config.seed)
        if low.body != config.body:
            raise MismatchError(f"{low.name} drives the {low.body}, not the {config.body}. Give another.")
    if config.method == "dsac":
        partners["expert"] = partner_level(config.expert, "low", "point", seed=config.seed)
    return partners


def _check_can_continue(level: Level, config: LevelConfig) -> None:
    allowed = ("sac",) if config.method == "kl" else ("sac", "ppo")
    if level.format != "rollscope" or str(level.algorithm).lower() not in allowed:
        wanted = " or ".join(name.upper() for name in allowed)
        raise MismatchError(
            f"'{config.method}' carries on from a Stable-Baselines3 {wanted} model, but {level.name} is "
            f"{level.algorithm or 'of an unknown algorithm'} from {level.format}. Train it here first."
        )
