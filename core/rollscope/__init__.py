"""Roll out, film and compare RL checkpoints, learned rewards and hierarchies.

The names in `__all__` are the public API. Everything else is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rollscope.errors import RollscopeError

if TYPE_CHECKING:
    from rollscope.api.catalog import scan
    from rollscope.api.compare import compare
    from rollscope.api.demo_generation import generate_demos
    from rollscope.api.demo_sets import open_demos
    from rollscope.api.folder_watch import watch_folder
    from rollscope.api.imitators import load_imitator
    from rollscope.api.library_table import scan_table
    from rollscope.api.regression import check
    from rollscope.api.reports import write_report
    from rollscope.api.reward_audits import audit_reward
    from rollscope.api.reward_bounds import bound_counts, bound_predictions
    from rollscope.api.reward_fits import fit_reward
    from rollscope.api.reward_sources import load_reward
    from rollscope.api.rollouts import find_rollout, roll_out, start_rollout
    from rollscope.api.sweeps import compare_transfer, compose
    from rollscope.api.team_crossplay import crossplay
    from rollscope.api.team_envs import parallel_env
    from rollscope.api.team_evaluation import evaluate_teams
    from rollscope.api.training.folders import load_training
    from rollscope.api.training.launching import start_training, train
    from rollscope.envs.hierarchy.body import Body
    from rollscope.envs.hierarchy.task import Task, TaskOutcome
    from rollscope.envs.registration import register_body, register_task
    from rollscope.episode import Episode
    from rollscope.policies.protocol import Policy, PolicyInput, PolicyOutput
    from rollscope.rewards.shaping import Shaping
    from rollscope.rewards.wrappers import LearnedReward, VectorLearnedReward

# Imported on first use, so that a worker or a quick command pays only for what it needs.
_HOMES = {
    "scan": "api.catalog",
    "compare": "api.compare",
    "generate_demos": "api.demo_generation",
    "open_demos": "api.demo_sets",
    "watch_folder": "api.folder_watch",
    "load_imitator": "api.imitators",
    "scan_table": "api.library_table",
    "check": "api.regression",
    "write_report": "api.reports",
    "audit_reward": "api.reward_audits",
    "bound_counts": "api.reward_bounds",
    "bound_predictions": "api.reward_bounds",
    "fit_reward": "api.reward_fits",
    "load_reward": "api.reward_sources",
    "find_rollout": "api.rollouts",
    "roll_out": "api.rollouts",
    "start_rollout": "api.rollouts",
    "compare_transfer": "api.sweeps",
    "compose": "api.sweeps",
    "crossplay": "api.team_crossplay",
    "parallel_env": "api.team_envs",
    "evaluate_teams": "api.team_evaluation",
    "load_training": "api.training.folders",
    "start_training": "api.training.launching",
    "train": "api.training.launching",
    "Body": "envs.hierarchy.body",
    "Task": "envs.hierarchy.task",
    "TaskOutcome": "envs.hierarchy.task",
    "register_body": "envs.registration",
    "register_task": "envs.registration",
    "Episode": "episode",
    "Policy": "policies.protocol",
    "PolicyInput": "policies.protocol",
    "PolicyOutput": "policies.protocol",
    "Shaping": "rewards.shaping",
    "LearnedReward": "rewards.wrappers",
    "VectorLearnedReward": "rewards.wrappers",
}

__all__ = [
    "Body",
    "Episode",
    "LearnedReward",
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
    "bound_predictions",
    "check",
    "compare",
    "compare_transfer",
    "compose",
    "crossplay",
    "evaluate_teams",
    "find_rollout",
    "fit_reward",
    "generate_demos",
    "load_imitator",
    "load_reward",
    "load_training",
    "open_demos",
    "parallel_env",
    "register_body",
    "register_task",
    "roll_out",
    "scan",
    "scan_table",
    "start_rollout",
    "start_training",
    "train",
    "watch_folder",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rollscope' has no attribute '{name}'")
    return getattr(import_module(f"rollscope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
