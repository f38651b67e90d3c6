"""Views of teams against the baselines, and of cross-play."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rollscope.files import PathLike, short_path
from rollscope.rollouts.protocols import distinct_files, episode_protocol, user_modules
from rollscope.teams.api.crossplay import CROSSPLAY_JOB
from rollscope.teams.api.evaluation import evaluate_teams
from rollscope.teams.lineups import Lineup, lineup_notes
from rollscope.teams.planning import best_of_each_run
from rollscope.teams.results.matrix import CrossPlay
from rollscope.teams.results.scores import TeamScores
from rollscope.views.snippets import call, flags
from rollscope.views.source import ViewSource, clip
from rollscope.views.view import MOST_CLIPS, HashedFile, View
from rollscope.workspace.folders import scan
from rollscope.workspace.jobs import recent_jobs

SCORE_COLUMNS = ("algorithm", "mean", "mean_low", "mean_high", "interval_over", "success_rate")
# Each mix is two films.
_MOST_MIXES = MOST_CLIPS // 2
_SCORES_INTERVAL = "Student's t, 95%: over training seeds, or over episodes where an algorithm has one run"
_MIX_INTERVAL = "Student's t over start states, 95%; the delta method for the share kept"


def overview_of_folder(path: PathLike, **options: Any) -> list[View]:
    """Each task's chart and its best team's film; and the newest cross-play among these teams, if any."""
    teams = {short_path(item.path) for item in best_of_each_run(scan(path))}
    if not teams:
        return []
    scores = evaluate_teams(path, **options)
    played = [task for task in scores.tasks if scores._best(task).returns]
    exhibits = [view for task in played for view in (scores_chart(scores, task), team_film(scores, task))]
    for job in recent_jobs(CROSSPLAY_JOB):
        mixed = {entry["path"] for entry in job.request["lineups"] if "path" in entry}
        if job.state == "done" and mixed <= teams:
            return [*exhibits, matrix_chart(CROSSPLAY_JOB.read(job))]
    return exhibits


def scores_verdict(scores: TeamScores, task: str) -> View:
    return _scores(scores, task).about(f"Teams on {task}").verdict(task)


def scores_chart(scores: TeamScores, task: str, playing: tuple[str, int] | None = None) -> View:
    trained, baselines = scores._split(task)
    # A team of every algorithm comes before a second seed of any.
    ranked = sorted((*trained, *baselines), key=lambda group: -group.mean.value)
    members = [(turn, one) for group in ranked for turn, one in enumerate(group.lineups)]
    medians = [(one.name, one.seed_of("median")) for _, one in sorted(members, key=lambda pair: pair[0])]
    clips = [
        clip(f"{name}, episode {seed}", partial(scores.watch, name, task=task, episode=seed), [name, seed])
        for name, seed in list(dict.fromkeys([*filter(None, [playing]), *medians]))[:MOST_CLIPS]
    ]
    subject = _scores(scores, task).about(f"Teams on {task}", scores.headline(task))
    return subject.chart(task, data=scores.to_frame("episodes", task=task), clips=clips)


def scores_table(scores: TeamScores, task: str) -> View:
    subject = _scores(scores, task).about(f"Scores on {task}", scores.headline(task))
    return subject.table(task=task, columns=SCORE_COLUMNS)


def team_film(scores: TeamScores, task: str, teams: Sequence[str] = (), seed: int | None = None) -> View:
    teams = teams or [scores._best(task).name]
    which = "The median episode." if seed is None else f"The episode from seed {seed}."
    subject = _scores(scores, task).about(f"{' beside '.join(teams)} on {task}", which)
    return subject.film(*teams, task=task, episode=seed)


def matrix_verdict(matrix: CrossPlay) -> View:
    return _matrix(matrix).about(f"Cross-play on {matrix.task}").verdict()


def matrix_chart(matrix: CrossPlay, playing: tuple[str, str] | None = None) -> View:
    cells = dict.fromkeys([playing or matrix._worst_mix(), *matrix._cells])
    finished = [cell for cell in cells if matrix._cell(*cell).returns]
    clips = [
        clip(matrix._cell(*cell).name, partial(matrix.watch, *cell), cell) for cell in finished[:_MOST_MIXES]
    ]
    subject = _matrix(matrix).about(f"Cross-play on {matrix.task}", matrix.headline())
    return subject.chart(data=matrix.to_frame(), clips=clips)


def matrix_table(matrix: CrossPlay) -> View:
    return _matrix(matrix).about(f"Teammates on {matrix.task}", matrix.headline()).table("summary")


def mix_film(matrix: CrossPlay, host: str, guest: str, seed: int) -> View:
    beside = "" if host == guest else ", beside the host's own team"
    subject = _matrix(matrix).about(matrix._cell(host, guest).name, f"The episode from seed {seed}{beside}.")
    return subject.film(host, guest, episode=seed)


def _scores(scores: TeamScores, task: str) -> ViewSource:
    return _subject(scores, "scores", "evaluate_teams", scores._of(task), scores._call, _SCORES_INTERVAL)


def _matrix(matrix: CrossPlay) -> ViewSource:
    subject = _subject(matrix, "matrix", "crossplay", matrix._lineups, matrix._call, _MIX_INTERVAL)
    options = _options(matrix._lineups, matrix._call)
    words = [
        "rollscope",
        "crossplay",
        *matrix._call["paths"],
        *flags(import_=options.pop("imports"), **options),
    ]
    return replace(subject, provenance=replace(subject.provenance, command=words))


def _subject(
    result: Any,
    name: str,
    function: str,
    lineups: Sequence[Lineup],
    request: Mapping[str, Any],
    interval: str,
) -> ViewSource:
    whole = [(lineup, record) for lineup in lineups if lineup.host is None for record in lineup.records()]
    files = [
        HashedFile(name=lineup.name, sha256=file.sha256)
        for lineup, record in whole
        for file in (record.spec.policy.files.values() if record.spec else ())
    ]
    provenance = replace(
        episode_protocol(((record, sorted(lineup.returns)) for lineup, record in whole), "team"),
        files=distinct_files(files),
        interval=interval,
        notes=lineup_notes(lineups, request["episodes"]),
    )
    made = call(f"rollscope.{function}", *request["paths"], **_options(lineups, request))
    return ViewSource(result=result, name=name, setup=[f"{name} = {made}"], provenance=provenance)


def _options(lineups: Sequence[Lineup], request: Mapping[str, Any]) -> dict[str, Any]:
    spec = lineups[-1].records()[0].spec
    imports = user_modules(spec) if spec else []
    return {**{name: request[name] for name in ("task", "episodes", "seed")}, "imports": imports or None}
