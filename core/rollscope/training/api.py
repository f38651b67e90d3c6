"""Launching training, resuming it, and finding its runs in the workspace or in their folders."""

import json
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError, RollscopeError, UsageError
from rollscope.files import DEMO_FOLDER, PathLike, absolute_path, existing_path, short_path
from rollscope.learning.protocol import Run
from rollscope.learning.run_record import (
    RECORD_FILE,
    RunRecord,
    check_folder,
    read_curves,
    read_record,
    run_folders,
)
from rollscope.options import with_options
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.specs import digest
from rollscope.training.inputs import gather_demos, plain_settings
from rollscope.training.options import MOST_WORKERS, LaunchOptions, TrainingRequest, find_method
from rollscope.training.results import RunState, Training, TrainingRun
from rollscope.training.runs import STARTING, PlannedRun, execute, plan_runs
from rollscope.user_code import import_modules
from rollscope.workspace.access import require_writable
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord, JobState
from rollscope.workspace.jobs import Job, JobKind, no_results
from rollscope.workspace.runner import JobContext

EXAMPLE = DEMO_FOLDER / "training"
RUN_JOB = JobKind("training", no_results)
"""One run of a launch."""
_REMEMBERED_JOBS = 1000
_JOB_ENDINGS: Mapping[str, RunState] = {
    "done": "finished",
    "failed": "crashed",
    "cancelled": "cancelled",
    "interrupted": "interrupted",
}
_RECORDED_ENDINGS: Mapping[str, RunState] = {"finished": "finished", "crashed": "crashed"}
_STATES: tuple[JobState, ...] = ("running", "done", "failed", "cancelled", "interrupted")
"""A launch is in the first of these that any of its runs is in."""
_launching = threading.Lock()


@dataclass(frozen=True)
class _RunRequest:
    """What is stored with a run's job."""

    training: str
    """The id of its launch."""
    request: TrainingRequest
    out: str
    path: str
    seed: int
    variant: int
    values: Mapping[str, Any]

    @staticmethod
    def of(job: JobRecord) -> "_RunRequest":
        return from_json(_RunRequest, job.request)


class _TrainingKind(JobKind[Training]):
    """A launch, which is stored as a job for each of its runs. One that crashes does not stop the others."""

    def record(self, job_id: str) -> JobRecord:
        jobs = _jobs_of(job_id)
        states = {job.state for job in jobs}
        # A queued run does not know its length yet.
        longest = max(job.total for job in jobs)
        return replace(
            jobs[0],
            id=job_id,
            title=jobs[0].title.rpartition(", seed ")[0],
            state=next(state for state in _STATES if state in states),
            done=sum(job.done for job in jobs),
            total=sum(longest if job.state == "running" else job.done for job in jobs),
            seconds_left=max((job.seconds_left for job in jobs if job.seconds_left), default=None),
            error="\n".join(dict.fromkeys(job.error for job in jobs if job.error)) or None,
        )

    def cancel(self, job_id: str) -> None:
        # The queue goes first, or it would move up into the workers that are freed.
        for job in sorted(_jobs_of(job_id), key=lambda job: job.total > 0):
            RUN_JOB.cancel(job.id)

    def resume(self, job: JobRecord) -> Job[Training]:
        resume_runs(self.read(job))
        return self.job(job.id)


TRAINING_JOB = _TrainingKind(RUN_JOB.name, lambda job: find_training(_RunRequest.of(job).training))


@with_options
def start_training(
    method: str,
    *,
    seeds: Iterable[int] = (0,),
    grid: Mapping[str, Iterable[Any]] | None = None,
    options: LaunchOptions,
    imports: Sequence[str] = (),
    **settings: Any,
) -> Job[Training]:
    """Train in the background: one run for each seed and each point of the grid.

    A run that has finished is kept, and one that was stopped carries on from its last save.

    Args:
        method: a Stable-Baselines3 or team algorithm; `low`, `high`, `flat`, `dsac`, `kl` or
            `low-finetune`; `bc` or `airl`.
        grid: values to try, as in `{"learning_rate": [1e-3, 3e-4], "hyperparameters.n_steps": [64, 256]}`.
        imports: your modules that register envs or define rewards.
        settings: the method's own, such as `env`, `steps` and `device`. `rollscope train METHOD --help`
            lists them as flags.

    Raises:
        RollscopeError: before anything starts, if the request is wrong or a folder holds a different run.
    """
    import_modules(imports)
    out = None if options.out is None else str(absolute_path(options.out))
    settings = plain_settings(method, settings)
    request = TrainingRequest.checked(method, settings, seeds=seeds, grid=grid, out=out)
    return launch(request, workers=options.workers)


@with_options
def train(
    method: str,
    *,
    seeds: Iterable[int] = (0,),
    grid: Mapping[str, Iterable[Any]] | None = None,
    options: LaunchOptions,
    imports: Sequence[str] = (),
    progress: Progress | None = None,
    **settings: Any,
) -> Training:
    """As `start_training`, which describes the arguments, and wait for every run."""
    job = start_training(method, seeds=seeds, grid=grid, options=options, imports=imports, **settings)
    return job.wait(progress)


def launch(request: TrainingRequest, *, workers: int | None = None) -> Job[Training]:
    planned = _plan(request)
    out = Path(request.out) if request.out else _own_folder(request, planned[0])
    return _start(request, planned, out, workers)


def resume_runs(training: Training, paths: Iterable[Path] | None = None) -> None:
    """Those of these runs, or of all, that have stopped short."""
    stopped = {run.path for run in training if run.can_resume}
    wanted = stopped if paths is None else stopped.intersection(paths)
    planned = [one for one in _plan(training.request) if training.path / one.folder in wanted]
    _start(training.request, planned, training.path, None)


def own_training_folder() -> Path:
    return open_workspace().root / "training"


def training_envs(method: str) -> Sequence[str]:
    """What the form offers."""
    return open_workspace().runner.quick.submit(_envs, method).result()


def _envs(method: str) -> Sequence[str]:
    return list(find_method(method).envs())


def _plan(request: TrainingRequest) -> list[PlannedRun]:
    require_writable("launch a job")
    wanted = []
    for variant, config in request.variants():
        demos = gather_demos(config)
        for seed in request.seeds:
            wanted.append((config, Run(method=request.method_name, seed=seed, variant=variant, demos=demos)))
    plans = open_workspace().runner.quick.submit(plan_runs, wanted, request.settings).result()
    return [replace(plan, run=run) for plan, (_, run) in zip(plans, wanted, strict=True)]


def _own_folder(request: TrainingRequest, first: PlannedRun) -> Path:
    """It follows from the settings, so that the same request resumes, and more seeds join the others."""
    stem = re.sub(r"[^\w.]+", "-", f"{request.method_name}-{request.trained_on}").strip("-")[:80]
    return own_training_folder() / f"{stem}-{digest([first.record.settings, request.grid])[:6]}"


def _start(
    request: TrainingRequest, planned: Sequence[PlannedRun], out: Path, workers: int | None
) -> Job[Training]:
    workspace, turns = open_workspace(), threading.Semaphore(workers or MOST_WORKERS)
    training_id = digest([asdict(request), str(out)])[:8]
    with _launching:
        running = (job for job in RUN_JOB.recent(_REMEMBERED_JOBS) if job.state == "running")
        busy = {_RunRequest.of(job).path for job in running}
        found = [check_folder(out / one.folder, one.record) for one in planned]
        if taken := next((out / one.folder for one in planned if str(out / one.folder) in busy), None):
            raise UsageError(
                f"{taken} is being trained already. Wait for it, or cancel it on the Train page."
            )
        if request.out is None:
            out.mkdir(parents=True, exist_ok=True)
            workspace.catalog.add_folder(own_training_folder())
        for one, record in zip(planned, found, strict=True):
            path, seed, variant = str(out / one.folder), one.run.seed, one.run.variant
            stored = _RunRequest(training_id, request, str(out), path, seed, variant.number, variant.values)
            is_finished = record is not None and record.state == "finished"
            body = (lambda job: None) if is_finished else partial(_train_in_turn, one, out, turns)
            RUN_JOB.start(f"{request.title}, seed {seed}", asdict(stored), body)
    return TRAINING_JOB.job(training_id)


def _train_in_turn(planned: PlannedRun, out: Path, turns: threading.Semaphore, job: JobContext) -> None:
    runner = open_workspace().runner
    with turns:
        job.check()
        runner.run_task_in(runner.training, job, execute, planned=planned, out=out)


def recent_trainings() -> list[Training]:
    """The newest first."""
    return list(map(_training, _launches().values()))


def find_training(training_id: str) -> Training:
    return _training(_jobs_of(training_id))


def _jobs_of(training_id: str) -> list[JobRecord]:
    if jobs := _launches().get(training_id):
        return jobs
    raise UsageError(
        f"This workspace has no training '{training_id}'. Launch it again; finished runs are kept."
    )


def _launches() -> dict[str, list[JobRecord]]:
    launches: dict[str, dict[str, JobRecord]] = {}
    for job in RUN_JOB.recent(_REMEMBERED_JOBS):
        run = _RunRequest.of(job)
        # A run that was resumed has several jobs, and the newest speaks for it.
        launches.setdefault(run.training, {}).setdefault(run.path, job)
    return {training_id: list(jobs.values()) for training_id, jobs in launches.items()}


def _training(jobs: Sequence[JobRecord]) -> Training:
    newest = _RunRequest.of(jobs[0])
    runs = sorted(((_RunRequest.of(job), job) for job in jobs), key=lambda one: (one[0].variant, one[0].seed))
    request = newest.request
    with suppress(RollscopeError):
        if record := read_record(Path(runs[0][0].path)):
            request = request.as_recorded(record.settings)
    return Training(
        id=newest.training,
        path=Path(newest.out),
        _runs=tuple(_run_of_job(run, job) for run, job in runs),
        request=request,
        started=jobs[0].created,
    )


def _run_of_job(run: _RunRequest, job: JobRecord) -> TrainingRun:
    is_starting = (job.done, job.total) == STARTING
    active: RunState = "starting" if is_starting else "training" if job.total else "queued"
    return TrainingRun(
        path=Path(run.path),
        seed=run.seed,
        values=run.values,
        state=_JOB_ENDINGS.get(job.state, active),
        error=job.error,
        done=job.done,
        total=0 if is_starting else job.total,
        seconds_left=job.seconds_left if job.state == "running" else None,
        job_id=job.id,
    )


def load_training(*paths: PathLike) -> Training:
    """Open the runs that `train` wrote at or below these folders, with their curves. Nothing is trained.

    A run that has neither finished nor crashed reads as interrupted, even if it is training elsewhere.

    Raises:
        UsageError: if there are none, or if they differ in more than their seeds and their grid.
    """
    roots = [existing_path(path) for path in paths]
    records = {folder: record for folder in run_folders(*roots) if (record := read_record(folder))}
    if not records:
        named = ", ".join(map(short_path, roots)) or "no folder at all"
        raise UsageError(f"No run of `rollscope train` lies in {named}. For other logs, use compare.")
    ordered = sorted(records, key=lambda folder: (records[folder].variant, records[folder].seed))
    first = ordered[0]
    for folder in ordered:
        if _experiment(records[folder]) != _experiment(records[first]):
            raise UsageError(
                f"{first} and {folder} were launched with other settings. Open them one at a time."
            )
    grid = {name: [records[folder].values[name] for folder in ordered] for name in records[first].values}
    seeds = sorted({record.seed for record in records.values()})
    try:
        request = TrainingRequest.checked(records[first].method, records[first].given, seeds=seeds, grid=grid)
    except UsageError as error:
        raise FormatError(f"{first / RECORD_FILE} cannot be used. {error}") from error
    return Training(
        id=digest(list(map(short_path, ordered)))[:8],
        path=Path(os.path.commonpath(roots)),
        _runs=tuple(_run_in_folder(folder, records[folder]) for folder in ordered),
        request=replace(request.as_recorded(records[first].settings), imports=()),
        started=0,
    )


def _experiment(record: RunRecord) -> str:
    return json.dumps([record.method, record.given, sorted(record.values)], sort_keys=True)


def _run_in_folder(folder: Path, record: RunRecord) -> TrainingRun:
    done = max((points[-1][0] for points in read_curves(folder).values()), default=0)
    return TrainingRun(
        path=folder,
        seed=record.seed,
        values=record.values,
        state=_RECORDED_ENDINGS.get(record.state, "interrupted"),
        error=record.error,
        done=done,
        total=done if record.state == "finished" else 0,
        seconds_left=None,
        job_id="",
    )
