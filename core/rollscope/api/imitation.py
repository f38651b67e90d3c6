"""Cloning and AIRL, as background jobs."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

from rollscope.api.catalog import add_folder, scan
from rollscope.api.imitators import Imitator, load_imitator
from rollscope.api.reward_sources import EpisodeSource, gather_episodes
from rollscope.api.rollouts import find_rollout, recent_jobs
from rollscope.errors import CancelledError, RollscopeError, UsageError
from rollscope.files import PathLike, existing_path
from rollscope.formats.demonstrations import may_hold_demonstrations
from rollscope.formats.imitation.policy_files import METHOD_NAMES
from rollscope.imitation.options import AirlOptions, CloneOptions
from rollscope.progress import Progress, no_progress
from rollscope.rewards.experience import EpisodeSet
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobStatus
from rollscope.workspace.planning import check_whole_number
from rollscope.workspace.runner import JobContext

IMITATION_JOB = "imitation"
DEMONSTRATION_EPISODES = 50
Method = Literal["bc", "airl"]
_OPTIONS: dict[str, type[CloneOptions | AirlOptions]] = {"bc": CloneOptions, "airl": AirlOptions}


@dataclass(frozen=True)
class ImitationJob:
    """One seed in training. The Demos page shows the same job, with its live curves."""

    id: str
    seed: int

    def status(self) -> JobStatus:
        return open_workspace().jobs.get(self.id)

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """For each metric, its (step, value) points so far."""
        return open_workspace().jobs.metrics(self.id)

    def cancel(self) -> None:
        """Stop. AIRL keeps the files of its last check."""
        open_workspace().jobs.cancel(self.id)

    def wait(self, progress: Progress = no_progress) -> Imitator:
        return load_imitator(Path(open_workspace().runner.result(self.id, progress)))


def start_imitation(
    method: Method,
    *demonstrations: EpisodeSource,
    out: PathLike | None = None,
    env: str | None = None,
    seeds: Sequence[int] = (0,),
    rollout: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[ImitationJob]:
    """Train a clone or AIRL in the background: one job for each seed, into `out/<method>/<env>_<seed>`.

    A finished run of the same demonstrations and options is kept; a folder with another is refused.

    Args:
        method: `bc` or `airl`.
        demonstrations: files or stores in any format that opens here, rollouts or their ids, or
            checkpoints to roll out first.
        out: by default a new folder in the workspace, which the Library lists.
        env: where the demonstrations were recorded, if their files do not say.
        rollout: options for `start_rollout`, for checkpoints. By default each plays 50 episodes.
        options: the fields of `CloneOptions` or `AirlOptions`.
    """
    if method not in _OPTIONS:
        raise UsageError(f"There is no method '{method}'. Choose bc or airl.")
    settings = _OPTIONS[method].named(**options)
    if not demonstrations or not seeds:
        raise UsageError("Imitation needs demonstrations and a seed. Give a file, a rollout or a checkpoint.")
    for seed in seeds:
        check_whole_number("The seed", seed, 0, 2**31 - 1)
    files = list(dict.fromkeys(path for source in demonstrations if (path := _file_of(source))))
    others = [source for source in demonstrations if _file_of(source) is None]
    played = _played(others, {"env": env, "episodes": DEMONSTRATION_EPISODES, **(rollout or {})})
    names = [*(path.stem for path in files), *(one.name for one in played)]
    folder = _unused_folder(names[0]) if out is None else Path(out).expanduser().absolute()
    work = {
        "rollouts": played,
        "files": files,
        "env": env,
        "options": settings,
        "out": folder,
        "demonstrator": None if files else _demonstrator(played),
    }
    title = f"{METHOD_NAMES[method]} on {names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}"
    return [_start(title, int(seed), method, work, listed=out is None) for seed in dict.fromkeys(seeds)]


def imitate(
    method: Method, *demonstrations: EpisodeSource, progress: Progress = no_progress, **options: Any
) -> list[Imitator]:
    """Train, and wait for every seed. The options are those of `start_imitation`."""
    outcomes = wait_for_all(start_imitation(method, *demonstrations, **options), progress)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, RollscopeError)]:
        raise errors[0]
    return [outcome for outcome in outcomes if isinstance(outcome, Imitator)]


def wait_for_all(jobs: Sequence[ImitationJob], progress: Progress) -> list[Imitator | RollscopeError]:
    """Each job's result, or what stopped it. Ctrl-C cancels them all."""

    def overall(done: int, total: int, **metrics: float) -> None:
        progress(sum(job.status().done for job in jobs), len(jobs) * total)

    outcomes: list[Imitator | RollscopeError] = []
    try:
        for job in jobs:
            try:
                outcomes.append(job.wait(overall))
            except CancelledError:
                raise
            except RollscopeError as error:
                outcomes.append(error)
    finally:
        for job in jobs:
            job.cancel()
    return outcomes


def own_imitators_folder() -> Path:
    return open_workspace().root / "imitation"


def _file_of(source: EpisodeSource) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    try:
        path = existing_path(source)
    except UsageError:
        return None
    # atari-irl's policies are pickles too.
    is_policy = path.is_file() and any(item.kind == "checkpoint" for item in scan(path))
    return path if may_hold_demonstrations(path) and not is_policy else None


def _played(sources: Sequence[EpisodeSource], rollout: Mapping[str, Any]) -> Sequence[EpisodeSet]:
    if not sources:
        return []
    gathered = gather_episodes(sources, rollout=rollout)
    # Learning from only some of what was named would be a silently different experiment.
    if gathered.errors:
        raise UsageError("\n".join(gathered.errors[:5]))
    return gathered.sets


def _demonstrator(played: Sequence[EpisodeSet]) -> str | None:
    return (
        find_rollout(played[0].source).policy
        if len(played) == 1 and played[0].run and not played[0].noise
        else None
    )


def _unused_folder(name: str) -> Path:
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "run"
    taken = {job.request["out"] for job in recent_jobs(IMITATION_JOB) if job.state == "running"}
    folders = (own_imitators_folder() / f"{stem}-{number}" for number in count(1))
    return next(folder for folder in folders if not folder.exists() and str(folder) not in taken)


def _start(title: str, seed: int, method: str, work: Mapping[str, Any], *, listed: bool) -> ImitationJob:
    runner = open_workspace().runner

    def body(job: JobContext) -> str:
        try:
            return runner.run_task(job, _train, seed=seed, **work)
        finally:
            if listed and work["out"].exists():
                add_folder(own_imitators_folder())

    request = {"method": method, "out": str(work["out"]), "files": [str(path) for path in work["files"]]}
    return ImitationJob(runner.start(IMITATION_JOB, f"{title}, seed {seed}", request, body), seed)


def _train(
    rollouts: Sequence[EpisodeSet], files: Sequence[Path], env: str | None, progress: Progress, **run: Any
) -> str:
    from rollscope.imitation.gathering import gather_lessons
    from rollscope.imitation.runs import train_run

    return str(train_run(gather_lessons(rollouts, files, env), progress=progress, **run))
