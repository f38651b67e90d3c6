"""Views of teams against the baselines, and of cross-play."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rollscope.envs.teams.catalog import describe_success, describe_task
from rollscope.files import PathLike, short_path
from rollscope.options import with_options
from rollscope.progress import Progress
from rollscope.rollout_options import ComputeOptions, EpisodeOptions
from rollscope.rollouts.protocols import distinct_files, episode_protocol, user_modules
from rollscope.specs import RolloutSpec
from rollscope.teams.api import CROSSPLAY_JOB, evaluate_teams, team_paths
from rollscope.teams.planning import best_of_each_run
from rollscope.teams.results import CrossPlay, Lineup, TeamRequest, TeamScores
from rollscope.views.source import ViewSource, call, clip, flags
from rollscope.views.view import MOST_CLIPS, Clip, HashedFile, Provenance, View
from rollscope.wording import counted
from rollscope.workspace.folders import scan
from rollscope.workspace.jobs import recent_jobs

_SCORE_COLUMNS = ("algorithm", "mean", "mean_low", "mean_high", "interval_over", "success_rate")
# Each mix is two films.
_MOST_MIXES = MOST_CLIPS // 2
_SCORES_INTERVAL = "Student's t, 95%: over training seeds, or over episodes where an algorithm has one run"
_MIX_INTERVAL = "Student's t over start states, 95%; the delta method for the share kept"


@with_options
def overview_of_folder(
    path: PathLike, *, options: EpisodeOptions, compute: ComputeOptions, progress: Progress | None = None
) -> list[View]:
    """Each task's chart and its best team's film; and the newest cross-play among these teams, if any."""
    teams = {short_path(item.path) for item in best_of_each_run(scan(path))}
    if not teams:
        return []
    scores = evaluate_teams(path, options=options, compute=compute, progress=progress)
    played = [task for task in scores.tasks if scores.best_team(task).returns]
    views = [view for task in played for view in (scores_chart(scores, task), team_film(scores, task))]
    for job in recent_jobs(CROSSPLAY_JOB):
        if job.state == "done" and team_paths(job) <= teams:
            return [*views, matrix_chart(CROSSPLAY_JOB.read(job))]
    return views


def task_description(scores: TeamScores, task: str) -> str:
    spec = _last_spec(scores.lineups_of(task))
    return describe_task(spec.env) if spec else ""


def scores_caption(scores: TeamScores, task: str) -> str:
    spec = _last_spec(scores.lineups_of(task))
    played = f"Every team played the same {counted(scores.request.episodes, 'episode')}."
    return f"{played} {describe_success(spec.env) if spec else ''}"


def scores_verdict(scores: TeamScores, task: str) -> View:
    return _scores(scores, task).about(f"Teams on {task}").verdict(task)


def scores_chart(scores: TeamScores, task: str, playing: tuple[str, int] | None = None) -> View:
    source = _scores(scores, task).about(f"Teams on {task}", partial(scores.headline, task))
    return source.chart(
        task,
        data=partial(scores.to_frame, "episodes", task=task),
        clips=partial(_team_clips, scores, task, playing),
        marks={"marked": playing} if playing else None,
    )


def scores_table(scores: TeamScores, task: str) -> View:
    source = _scores(scores, task).about(f"Scores on {task}", partial(scores.headline, task))
    return source.table(task=task, columns=_SCORE_COLUMNS)


def team_film(scores: TeamScores, task: str, teams: Sequence[str] = (), seed: int | None = None) -> View:
    teams = teams or [scores.best_team(task).name]
    which = "The median episode." if seed is None else f"The episode from seed {seed}."
    source = _scores(scores, task).about(f"{' beside '.join(teams)} on {task}", which)
    return source.film(*teams, task=task, episode=seed)


def matrix_verdict(matrix: CrossPlay) -> View:
    return _matrix(matrix).about(f"Cross-play on {matrix.task}").verdict()


def matrix_chart(matrix: CrossPlay, playing: tuple[str, str] | None = None) -> View:
    source = _matrix(matrix).about(f"Cross-play on {matrix.task}", matrix.headline)
    marks = {"marked": playing} if playing else None
    return source.chart(data=matrix.to_frame, clips=partial(_mix_clips, matrix, playing), marks=marks)


def matrix_table(matrix: CrossPlay) -> View:
    return _matrix(matrix).about(f"Teammates on {matrix.task}", matrix.headline).table("summary")


def mix_film(matrix: CrossPlay, host: str, guest: str, seed: int) -> View:
    beside = "" if host == guest else ", beside the host's own team"
    source = _matrix(matrix).about(matrix.cell(host, guest).name, f"The episode from seed {seed}{beside}.")
    return source.film(host, guest, episode=seed)


def _team_clips(scores: TeamScores, task: str, playing: tuple[str, int] | None) -> list[Clip]:
    trained, baselines = scores.grouped(task)
    # A team of every algorithm comes before a second seed of any.
    ranked = sorted((*trained, *baselines), key=lambda group: -group.mean.value)
    members = [(turn, one) for group in ranked for turn, one in enumerate(group.lineups)]
    medians = [(one.name, one.seed_of("median")) for _, one in sorted(members, key=lambda pair: pair[0])]
    return [
        clip(f"{name}, episode {seed}", partial(scores.watch, name, task=task, episode=seed), [name, seed])
        for name, seed in list(dict.fromkeys([*filter(None, [playing]), *medians]))[:MOST_CLIPS]
    ]


def _mix_clips(matrix: CrossPlay, playing: tuple[str, str] | None) -> list[Clip]:
    cells = dict.fromkeys([playing or matrix.worst_mix(), *matrix.by_pair])
    finished = [cell for cell in cells if matrix.cell(*cell).returns][:_MOST_MIXES]
    return [clip(matrix.cell(*cell).name, partial(matrix.watch, *cell), cell) for cell in finished]


def _scores(scores: TeamScores, task: str) -> ViewSource:
    return _source(scores, "scores", "evaluate_teams", scores.lineups_of(task), _SCORES_INTERVAL)


def _matrix(matrix: CrossPlay) -> ViewSource:
    def command() -> list[str]:
        given = _arguments(matrix.lineups, matrix.request)
        return [
            "rollscope",
            "crossplay",
            *matrix.request.paths,
            *flags(import_=given.pop("imports"), **given),
        ]

    return _source(matrix, "matrix", "crossplay", matrix.lineups, _MIX_INTERVAL).amended(command=command)


def _source(
    result: TeamScores | CrossPlay, name: str, function: str, lineups: Sequence[Lineup], interval: str
) -> ViewSource:
    def setup() -> list[str]:
        made = call(f"rollscope.{function}", *result.request.paths, **_arguments(lineups, result.request))
        return [f"{name} = {made}"]

    provenance = partial(_provenance, result, lineups, interval)
    return ViewSource(result=result, name=name, setup=setup, provenance=provenance)


def _provenance(result: TeamScores | CrossPlay, lineups: Sequence[Lineup], interval: str) -> Provenance:
    whole = [(lineup, record) for lineup in lineups if lineup.host is None for record in lineup.records()]
    files = [
        HashedFile(name=lineup.name, sha256=file.sha256)
        for lineup, record in whole
        for file in (record.spec.policy.files.values() if record.spec else ())
    ]
    return replace(
        episode_protocol(((record, sorted(lineup.returns)) for lineup, record in whole), "team"),
        files=distinct_files(files),
        interval=interval,
        notes=result.notes_on(lineups),
    )


def _arguments(lineups: Sequence[Lineup], request: TeamRequest) -> dict[str, Any]:
    spec = _last_spec(lineups)
    imports = user_modules(spec) if spec else []
    chosen = {"task": request.task, "episodes": request.episodes, "seed": request.seed}
    return {**chosen, "imports": imports or None}


def _last_spec(lineups: Sequence[Lineup]) -> RolloutSpec | None:
    """A baseline's or a mix's, since they come last. None where every team was refused."""
    return lineups[-1].records()[0].spec
