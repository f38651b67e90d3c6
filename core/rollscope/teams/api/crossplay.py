"""Cross-play: each team plays on with one of its agents swapped for another team's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollscope.errors import UsageError
from rollscope.files import PathLike
from rollscope.options import checked_arguments
from rollscope.progress import Progress
from rollscope.rollout_options import RolloutOptions
from rollscope.rollouts.api import RolloutKind
from rollscope.teams.api.evaluation import stored_call
from rollscope.teams.crossplay import guest_seats
from rollscope.teams.lineups import Lineup, launch_lineups, read_lineups
from rollscope.teams.planning import Planned, plan_baselines, plan_teams
from rollscope.teams.results.matrix import CrossPlay
from rollscope.user_code import import_modules
from rollscope.workspace.jobs import Job
from rollscope.workspace.rollout_records import RolloutRecord

CROSSPLAY_JOB = RolloutKind("crossplay", lambda job: CrossPlay(tuple(read_lineups(job)), job.request["call"]))
MOST_TEAMS = 16


def start_crossplay(
    *paths: PathLike, task: str | None = None, episodes: int = 20, seed: int = 0, **where: Any
) -> Job[CrossPlay]:
    """As `crossplay`, in the background."""
    options = RolloutOptions(episodes=episodes, seed=seed)
    teams = plan_teams(paths, task, options)
    playing = [team for team in teams if team.record.spec is not None]
    _refuse_misfits(playing, [str(team.record.error) for team in teams if team.record.error])
    first, spec = playing[0].lineup, playing[0].record.spec
    assert spec is not None
    whole = [*teams, *plan_baselines(first.task, spec.env, options)]
    lineups, records = [team.lineup for team in whole], [team.record for team in whole]
    for host in playing:
        for guest in playing:
            if guest is not host:
                mix, parts = _plan_mix(host, guest)
                lineups.append(mix)
                records += parts
    title, call = f"{len(playing)} teams mixed on {first.task}", stored_call(paths, task, options)
    return launch_lineups(CROSSPLAY_JOB, title, lineups, records, call, **where)


@checked_arguments
def crossplay(
    *paths: PathLike,
    task: str | None = None,
    episodes: int = 20,
    seed: int = 0,
    imports: Sequence[str] = (),
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> CrossPlay:
    """Mix agents from different seeds or algorithms, to tell real coordination from a private convention.

    Args:
        paths: 2 to 16 teams, as model files or folders. A folder gives each run's best model without noise.
        task: only the teams that were trained on this one.
        episodes: for each cell of the matrix. Episode i starts from `reset(seed=seed + i)`.
        imports: your modules that define PettingZoo envs.

    Raises:
        UsageError: if the teams are too few or too many, or play different tasks.
    """
    import_modules(imports)
    job = start_crossplay(*paths, task=task, episodes=episodes, seed=seed, workers=workers, cluster=cluster)
    return job.wait(progress)


def _refuse_misfits(teams: Sequence[Planned], errors: Sequence[str]) -> None:
    tasks = list(dict.fromkeys(team.lineup.task for team in teams))
    if len(tasks) > 1:
        raise UsageError(
            f"Only teams of one task, with the same options, can be mixed. These play {'; '.join(tasks)}. "
            "Choose one with --task, or name the runs to mix."
        )
    if not 2 <= len(teams) <= MOST_TEAMS:
        advice = "Train another seed, or name more runs." if len(teams) < 2 else "Name fewer runs."
        raise UsageError(
            " ".join([f"Cross-play mixes 2 to {MOST_TEAMS} teams, not {len(teams)}.", advice, *errors])
        )
    if teams[0].record.spec and len(teams[0].record.spec.policy.files) < 2:
        raise UsageError(f"{teams[0].lineup.name} is a single agent. Mix teams of two or more.")


def _plan_mix(host: Planned, guest: Planned) -> tuple[Lineup, list[RolloutRecord]]:
    """Each team fits the env by itself, so an agent of either fits the seat that it was trained in."""
    from rollscope.formats.teams.seats import Seat, team_spec

    ours, theirs = host.record.spec, guest.record.spec
    assert ours is not None and theirs is not None
    own_file, other_file = (Path(spec.policy.files["seat0"].path) for spec in (ours, theirs))
    agents = len(ours.policy.files)
    seats = guest_seats(agents, host.record.seeds)
    records = [
        RolloutRecord(
            name=f"{host.lineup.name} with agent {seat} of {guest.lineup.name}",
            policy=f"{host.record.policy} + {guest.record.policy}",
            spec=replace(
                ours,
                policy=team_spec(
                    [Seat(other_file if own == seat else own_file, own) for own in range(agents)]
                ),
            ),
            first_seed=seeds.start,
            episodes=len(seeds),
        )
        for seat, seeds in seats.items()
    ]
    mix = Lineup(
        name=f"{host.lineup.name} with an agent of {guest.lineup.name}",
        group=host.lineup.group,
        task=host.lineup.task,
        host=host.lineup.name,
        guest=guest.lineup.name,
        rollouts={
            record.id: f"Agent {seat} from {guest.lineup.name}"
            for seat, record in zip(seats, records, strict=True)
        },
    )
    return mix, records
