"""The team tasks, for a user's own training code."""

from typing import Any

from rollscope.envs.teams.catalog import make_parallel_env, team_env
from rollscope.options import checked_arguments


@checked_arguments
def parallel_env(task: str, *, render_mode: str | None = None, **options: Any) -> Any:
    """One of Rollscope's team tasks as a PettingZoo parallel env.

    Args:
        task: spread, bounce, compromise, chase, gather, intersection, imitation or 3v2football.
        render_mode: `rgb_array`, for frames.
        options: the task's own, such as `n_agents=4` or `use_dense_rewards=True`.

    Raises:
        UsageError: for an unknown task, or an option that it does not take.
    """
    return make_parallel_env(team_env(task, options), render_mode=render_mode)
