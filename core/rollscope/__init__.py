"""Roll out, film and compare RL checkpoints, learned rewards and hierarchies.

The names in `__all__` are the public API. Everything else is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rollscope.errors import RollscopeError

if TYPE_CHECKING:
    from rollscope.api.agent_training import train_agents
    from rollscope.api.calibration import calibration
    from rollscope.api.catalog import scan
    from rollscope.api.compare import compare
    from rollscope.api.demo_generation import generate_demos
    from rollscope.api.demo_sets import open_demos
    from rollscope.api.imitation import imitate, start_imitation
    from rollscope.api.imitators import load_imitator
    from rollscope.api.level_training import start_level_training
    from rollscope.api.regression import check
    from rollscope.api.reward_audits import audit_reward
    from rollscope.api.reward_bounds import bound_counts, bound_policies, bound_predictions
    from rollscope.api.reward_distances import compare_rewards
    from rollscope.api.reward_fits import fit_reward, start_fit
    from rollscope.api.reward_sources import load_reward
    from rollscope.api.rollouts import find_rollout, roll_out, start_rollout
    from rollscope.api.sweep_films import save_film
    from rollscope.api.sweeps import compose, start_sweep, start_transfer_comparison
    from rollscope.envs.hierarchy.body import Body
    from rollscope.envs.hierarchy.task import Task, TaskOutcome
    from rollscope.envs.registration import register_body, register_task
    from rollscope.episode import Episode
    from rollscope.policies.protocol import Policy, PolicyInput, PolicyOutput
    from rollscope.rewards.shaping import Shaping
    from rollscope.rewards.wrappers import LearnedReward, VectorLearnedReward
    from rollscope.training.level_config import LevelConfig

# Imported on first use, so that a worker or a quick command pays only for what it needs.
_HOMES = {
    "calibration": "api.calibration",
    "scan": "api.catalog",
    "compare": "api.compare",
    "check": "api.regression",
    "generate_demos": "api.demo_generation",
    "open_demos": "api.demo_sets",
    "find_rollout": "api.rollouts",
    "roll_out": "api.rollouts",
    "start_rollout": "api.rollouts",
    "compose": "api.sweeps",
    "start_sweep": "api.sweeps",
    "start_transfer_comparison": "api.sweeps",
    "save_film": "api.sweep_films",
    "start_level_training": "api.level_training",
    "LevelConfig": "training.level_config",
    "Body": "envs.hierarchy.body",
    "Task": "envs.hierarchy.task",
    "TaskOutcome": "envs.hierarchy.task",
    "register_body": "envs.registration",
    "register_task": "envs.registration",
    "audit_reward": "api.reward_audits",
    "bound_counts": "api.reward_bounds",
    "bound_policies": "api.reward_bounds",
    "bound_predictions": "api.reward_bounds",
    "compare_rewards": "api.reward_distances",
    "fit_reward": "api.reward_fits",
    "start_fit": "api.reward_fits",
    "load_reward": "api.reward_sources",
    "train_agents": "api.agent_training",
    "imitate": "api.imitation",
    "start_imitation": "api.imitation",
    "load_imitator": "api.imitators",
    "LearnedReward": "rewards.wrappers",
    "VectorLearnedReward": "rewards.wrappers",
    "Shaping": "rewards.shaping",
    "Episode": "episode",
    "Policy": "policies.protocol",
    "PolicyInput": "policies.protocol",
    "PolicyOutput": "policies.protocol",
}

__all__ = [
    "Body",
    "Episode",
    "LearnedReward",
    "LevelConfig",
    "Policy",
    "PolicyInput",
    "PolicyOutput",
    "RollscopeError",
    "Shaping",
    "Task",
    "TaskOutcome",
    "VectorLearnedReward",
    "audit_reward",
    "bound_counts",
    "bound_policies",
    "bound_predictions",
    "calibration",
    "check",
    "compare",
    "compare_rewards",
    "compose",
    "find_rollout",
    "fit_reward",
    "generate_demos",
    "imitate",
    "load_imitator",
    "load_reward",
    "open_demos",
    "register_body",
    "register_task",
    "roll_out",
    "save_film",
    "scan",
    "start_fit",
    "start_imitation",
    "start_level_training",
    "start_rollout",
    "start_sweep",
    "start_transfer_comparison",
    "train_agents",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rollscope' has no attribute '{name}'")
    return getattr(import_module(f"rollscope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
