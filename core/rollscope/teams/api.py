"""Scoring teams against a random and a no-op team, cross-play, and the team tasks as PettingZoo envs."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import permutations
from typing import Any

from rollscope.envs.teams.catalog import make_parallel_env, team_env
from rollscope.files import PathLike, short_path
from rollscope.formats.items import Item
from rollscope.options import checked_arguments, with_options
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.rollout_options import ComputeOptions, EpisodeOptions, RolloutOptions
from rollscope.rollouts.api import RolloutKind
from rollscope.teams import planning
from rollscope.teams.results import CrossPlay, Lineup, TeamRequest, TeamScores
from rollscope.user_code import import_modules
from rollscope.wording import counted
from rollscope.workspace.folders import source_path
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, Result, recent_jobs
from rollscope.workspace.rollout_records import RolloutRecord

TEAMS_JOB = RolloutKind("teams", lambda job: TeamScores(*_read(job)))
CROSSPLAY_JOB = RolloutKind("crossplay", lambda job: CrossPlay(*_read(job)))


@dataclass(frozen=True, kw_only=True)
class FoundTeam:
    name: str
    group: str
    """The seeds of one experiment share it."""
    path: str
    """Its model file, as `Lineup.path` gives it."""
    source: str
    """What to give `evaluate_teams` or `crossplay` for it."""


@dataclass(frozen=True)
class RolloutScores:
    """The demo's jobs carry these, and ship the steps of only a few episodes."""

    episodes: list[tuple[int, float, bool | None]]
    """The seed, return and success of each."""
    error: str | None


@with_options
def evaluate_teams(
    *paths: PathLike,
    task: str | None = None,
    options: EpisodeOptions,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> TeamScores:
    """Play trained teams, a random team and a no-op team from the same start states, task by task.

    Args:
        paths: model files, or folders. A folder gives each run's best model without noise.
        task: only the teams that were trained on this one.

    Raises:
        UsageError: for a bad argument, or if no team at all can be run.
    """
    return start_team_evaluation(*paths, task=task, options=options, compute=compute).wait(progress)


@with_options
def start_team_evaluation(
    *paths: PathLike, task: str | None = None, options: EpisodeOptions, compute: ComputeOptions
) -> Job[TeamScores]:
    """As `evaluate_teams`, in the background."""
    import_modules(compute.imports)
    rollout = RolloutOptions(episodes=options.episodes, seed=options.seed)
    planned = planning.plan_teams(paths, task, rollout)
    envs = {lineup.task: record.spec.env for lineup, record in planned if record.spec is not None}
    where = next(iter(envs)) if len(envs) == 1 else f"{len(envs)} tasks"
    title = f"{counted(len(planned), 'team')} on {where}"
    for label, env in envs.items():
        planned += planning.plan_baselines(label, env, rollout)
    lineups, records = zip(*planned, strict=True)
    return _launch(TEAMS_JOB, title, lineups, records, _request(paths, task, options), compute)


@with_options
def crossplay(
    *paths: PathLike,
    task: str | None = None,
    options: EpisodeOptions,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> CrossPlay:
    """Mix agents from different seeds or algorithms, to tell real coordination from a private convention.

    Each cell of the matrix plays `episodes` episodes.

    Args:
        paths: 2 to 16 teams, as model files or folders. A folder gives each run's best model without noise.
        task: only the teams that were trained on this one.

    Raises:
        UsageError: if the teams are too few or too many, or play different tasks.
    """
    return start_crossplay(*paths, task=task, options=options, compute=compute).wait(progress)


@with_options
def start_crossplay(
    *paths: PathLike, task: str | None = None, options: EpisodeOptions, compute: ComputeOptions
) -> Job[CrossPlay]:
    """As `crossplay`, in the background."""
    import_modules(compute.imports)
    rollout = RolloutOptions(episodes=options.episodes, seed=options.seed)
    teams = planning.plan_teams(paths, task, rollout)
    playing = [team for team in teams if team.record.spec is not None]
    planning.check_mixable(playing, [str(team.record.error) for team in teams if team.record.error])
    label, spec = playing[0].lineup.task, playing[0].record.spec
    assert spec is not None
    whole = [*teams, *planning.plan_baselines(label, spec.env, rollout)]
    lineups, records = [team.lineup for team in whole], [team.record for team in whole]
    for host, guest in permutations(playing, 2):
        mix, parts = planning.plan_mix(host, guest)
        lineups.append(mix)
        records += parts
    title = f"{len(playing)} teams mixed on {label}"
    return _launch(CROSSPLAY_JOB, title, lineups, records, _request(paths, task, options), compute)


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


def teams_by_task(items: Iterable[Item]) -> dict[str, list[FoundTeam]]:
    """One team for each run among these items. The task with the most teams comes first."""
    tasks: dict[str, list[Item]] = {}
    for item in planning.best_of_each_run(items):
        tasks.setdefault(planning.task_of(item), []).append(item)
    return {
        task: [
            FoundTeam(name=name, group=group, path=short_path(item.path), source=planning.source_of(item))
            for item, (group, name) in zip(own, planning.team_names(own), strict=True)
        ]
        for task, own in sorted(tasks.items(), key=lambda pair: -len(pair[1]))
    }


def team_paths(job: JobRecord) -> set[str]:
    """The model files that a job plays, without reading its scores."""
    return {entry["path"] for entry in job.request["lineups"] if "path" in entry}


def stored_scores(rollout_id: str) -> RolloutScores:
    record = open_workspace().rollouts.get(rollout_id)
    summaries = open_workspace().episodes.summaries(record.key, record.seeds)
    return RolloutScores([(one.seed, one.true_return, one.success) for one in summaries], record.error)


def _request(paths: Sequence[PathLike], task: str | None, options: EpisodeOptions) -> TeamRequest:
    named = [short_path(source_path(path)) for path in paths]
    return TeamRequest(paths=named, task=task, episodes=options.episodes, seed=options.seed)


def _launch(
    kind: RolloutKind[Result],
    title: str,
    lineups: Sequence[Lineup],
    records: Sequence[RolloutRecord],
    request: TeamRequest,
    compute: ComputeOptions,
) -> Job[Result]:
    ids, call = [record.id for record in records], asdict(request)
    # An id covers the files' contents, the env and the seeds, so shipped scores are of these very episodes.
    for job in recent_jobs(kind, limit=1000):
        if "scores" in (job.result or {}) and (job.request["rollouts"], job.request["call"]) == (ids, call):
            return kind.job(job.id)
    planned = [{key: value for key, value in asdict(lineup).items() if value} for lineup in lineups]
    return kind.launch(records, compute, title=title, request={"lineups": planned, "call": call})


def _read(job: JobRecord) -> tuple[tuple[Lineup, ...], TeamRequest]:
    """The line-ups with their scores so far, and the request."""
    shipped = from_json(dict[str, RolloutScores], (job.result or {}).get("scores", {}))
    lineups = []
    for planned in from_json(list[Lineup], job.request["lineups"]):
        parts = [shipped.get(rollout_id) or stored_scores(rollout_id) for rollout_id in planned.rollouts]
        episodes = [episode for part in parts for episode in part.episodes]
        returns = {seed: true_return for seed, true_return, _ in episodes}
        successes = [success for _, _, success in episodes if success is not None]
        error = next((part.error for part in parts if part.error), None)
        lineups.append(replace(planned, returns=returns, successes=successes, error=error))
    return tuple(lineups), from_json(TeamRequest, job.request["call"])
