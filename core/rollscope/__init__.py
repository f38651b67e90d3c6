"""Roll out, film and compare RL checkpoints, learned rewards and hierarchies.

The names in `__all__` are the public API. Everything else is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rollscope.errors import RollscopeError

if TYPE_CHECKING:
    from rollscope.comparisons.api import (
        check,
        diff,
        find_best,
        find_skills,
        roll_out_until_settled,
        start_race,
        start_until_settled,
    )
    from rollscope.demos.api import generate_demos, open_demos
    from rollscope.envs.hierarchy.protocol import Body, Task, TaskOutcome
    from rollscope.envs.registration import register_body, register_task
    from rollscope.episode import Episode
    from rollscope.failures.api import branch, find_failures
    from rollscope.hierarchy.api import compare_transfer, compose
    from rollscope.imitation.api import load_imitator
    from rollscope.library.api import scan_table
    from rollscope.policies.protocol import Policy, PolicyInput, PolicyOutput
    from rollscope.report.api import protocol_paragraph, save_figure, write_figures, write_report
    from rollscope.rewards.api.audits import audit_reward, bound_counts, bound_predictions
    from rollscope.rewards.api.models import fit_reward, load_reward
    from rollscope.rewards.options import Shaping
    from rollscope.rewards.wrappers import LearnedReward, VectorLearnedReward
    from rollscope.robustness.api import find_stress, start_stress, stress
    from rollscope.rollouts.api import find_rollout, roll_out, start_rollout, watch_folder
    from rollscope.seeds.api import compare
    from rollscope.teams.api import crossplay, evaluate_teams, parallel_env
    from rollscope.training.api import load_training, start_training, train
    from rollscope.workspace.folders import scan

# Imported on first use, so that a worker or a quick command pays only for what it needs.
_HOMES = {
    "comparisons.api": (
        "check",
        "diff",
        "find_best",
        "find_skills",
        "roll_out_until_settled",
        "start_race",
        "start_until_settled",
    ),
    "demos.api": ("generate_demos", "open_demos"),
    "envs.hierarchy.protocol": ("Body", "Task", "TaskOutcome"),
    "envs.registration": ("register_body", "register_task"),
    "episode": ("Episode",),
    "failures.api": ("branch", "find_failures"),
    "hierarchy.api": ("compare_transfer", "compose"),
    "imitation.api": ("load_imitator",),
    "library.api": ("scan_table",),
    "policies.protocol": ("Policy", "PolicyInput", "PolicyOutput"),
    "report.api": ("protocol_paragraph", "save_figure", "write_figures", "write_report"),
    "rewards.api.audits": ("audit_reward", "bound_counts", "bound_predictions"),
    "rewards.api.models": ("fit_reward", "load_reward"),
    "rewards.options": ("Shaping",),
    "rewards.wrappers": ("LearnedReward", "VectorLearnedReward"),
    "robustness.api": ("find_stress", "start_stress", "stress"),
    "rollouts.api": ("find_rollout", "roll_out", "start_rollout", "watch_folder"),
    "seeds.api": ("compare",),
    "teams.api": ("crossplay", "evaluate_teams", "parallel_env"),
    "training.api": ("load_training", "start_training", "train"),
    "workspace.folders": ("scan",),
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
    "branch",
    "check",
    "compare",
    "compare_transfer",
    "compose",
    "crossplay",
    "diff",
    "evaluate_teams",
    "find_best",
    "find_failures",
    "find_rollout",
    "find_skills",
    "find_stress",
    "fit_reward",
    "generate_demos",
    "load_imitator",
    "load_reward",
    "load_training",
    "open_demos",
    "parallel_env",
    "protocol_paragraph",
    "register_body",
    "register_task",
    "roll_out",
    "roll_out_until_settled",
    "save_figure",
    "scan",
    "scan_table",
    "start_race",
    "start_rollout",
    "start_stress",
    "start_training",
    "start_until_settled",
    "stress",
    "train",
    "watch_folder",
    "write_figures",
    "write_report",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rollscope.{module}"), name)
    raise AttributeError(f"module 'rollscope' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
