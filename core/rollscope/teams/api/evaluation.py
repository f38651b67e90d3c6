"""Scores trained teams against a random team and a no-op team."""

from collections.abc import Sequence
from typing import Any

from rollscope.files import PathLike, short_path
from rollscope.options import checked_arguments
from rollscope.progress import Progress
from rollscope.rollout_options import RolloutOptions
from rollscope.rollouts.api import RolloutKind
from rollscope.teams.lineups import launch_lineups, read_lineups
from rollscope.teams.planning import plan_baselines, plan_teams
from rollscope.teams.results.scores import TeamScores
from rollscope.user_code import import_modules
from rollscope.wording import counted
from rollscope.workspace.folders import source_path
from rollscope.workspace.jobs import Job

TEAMS_JOB = RolloutKind("teams", lambda job: TeamScores(tuple(read_lineups(job)), job.request["call"]))


def start_team_evaluation(
    *paths: PathLike, task: str | None = None, episodes: int = 20, seed: int = 0, **where: Any
) -> Job[TeamScores]:
    """As `evaluate_teams`, in the background."""
    options = RolloutOptions(episodes=episodes, seed=seed)
    teams = plan_teams(paths, task, options)
    envs = {lineup.task: record.spec.env for lineup, record in teams if record.spec is not None}
    planned = teams + [
        baseline for label, env in envs.items() for baseline in plan_baselines(label, env, options)
    ]
    title = f"{counted(len(teams), 'team')} on {next(iter(envs)) if len(envs) == 1 else f'{len(envs)} tasks'}"
    lineups, records = zip(*planned, strict=True)
    return launch_lineups(TEAMS_JOB, title, lineups, records, stored_call(paths, task, options), **where)


@checked_arguments
def evaluate_teams(
    *paths: PathLike,
    task: str | None = None,
    episodes: int = 20,
    seed: int = 0,
    imports: Sequence[str] = (),
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> TeamScores:
    """Play trained teams, a random team and a no-op team from the same start states, task by task.

    Args:
        paths: model files, or folders. A folder gives each run's best model without noise.
        task: only the teams that were trained on this one.
        episodes: for each team. Episode i starts from `reset(seed=seed + i)`.
        imports: your modules that define PettingZoo envs.

    Raises:
        UsageError: for a bad argument, or if no team at all can be run.
    """
    import_modules(imports)
    job = start_team_evaluation(
        *paths, task=task, episodes=episodes, seed=seed, workers=workers, cluster=cluster
    )
    return job.wait(progress)


def stored_call(paths: Sequence[PathLike], task: str | None, options: RolloutOptions) -> dict[str, Any]:
    named = [short_path(source_path(path)) for path in paths]
    return {"paths": named, "task": task, "episodes": int(options.episodes), "seed": int(options.seed)}
