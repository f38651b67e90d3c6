"""Starts, waits for, cancels and resumes training."""

import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rollscope.errors import UsageError
from rollscope.files import PathLike, absolute_path
from rollscope.forwarding import options_of
from rollscope.learning.protocol import Run
from rollscope.learning.run_record import check_folder
from rollscope.options import check_whole_number, checked_arguments
from rollscope.progress import Progress
from rollscope.specs import digest
from rollscope.training.inputs import gather_demos, plain_settings
from rollscope.training.request import TrainingRequest
from rollscope.training.results import RUN_JOB, Training, find_training, launch_jobs, training_jobs
from rollscope.training.runs import PlannedRun, execute, plan_runs
from rollscope.user_code import import_modules
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord, JobState
from rollscope.workspace.jobs import Job, JobKind
from rollscope.workspace.read_only import require_writable
from rollscope.workspace.runner import JobContext

_MOST_WORKERS = 1024
_STATES: tuple[JobState, ...] = ("running", "done", "failed", "cancelled", "interrupted")
"""A launch is in the first of these that any of its runs is in."""
_launching = threading.Lock()


class _TrainingKind(JobKind[Training]):
    """A launch, which is stored as a job for each of its runs. One that crashes does not stop the others."""

    def record(self, job_id: str) -> JobRecord:
        jobs = launch_jobs(job_id)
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
        for job in sorted(launch_jobs(job_id), key=lambda job: job.total > 0):
            RUN_JOB.cancel(job.id)

    def resume(self, job: JobRecord) -> Job[Training]:
        resume_runs(self.read(job))
        return self.job(job.id)


TRAINING_JOB = _TrainingKind(RUN_JOB.name, lambda job: find_training(job.request["training"]))


@checked_arguments
def start_training(
    method: str,
    *,
    seeds: Iterable[int] = (0,),
    grid: Mapping[str, Iterable[Any]] | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    imports: Sequence[str] = (),
    **settings: Any,
) -> Job[Training]:
    """Train in the background: one run for each seed and each point of the grid.

    A run that has finished is kept, and one that was stopped carries on from its last save.

    Args:
        method: a Stable-Baselines3 or team algorithm; `low`, `high`, `flat`, `dsac`, `kl` or
            `low-finetune`; `bc` or `airl`.
        grid: values to try, as in `{"learning_rate": [1e-3, 3e-4], "hyperparameters.n_steps": [64, 256]}`.
        out: each run gets a folder in here. By default it is in the workspace, and the Library lists it.
        workers: how many runs train at once, up to one for each core. The rest queue.
        imports: your modules that register envs or define rewards.
        settings: the method's own, such as `env`, `steps` and `device`. `rollscope train METHOD --help`
            lists them as flags.

    Raises:
        RollscopeError: before anything starts, if the request is wrong or a folder holds a different run.
    """
    import_modules(imports)
    if workers is not None:
        check_whole_number("The number of workers", workers, 1, _MOST_WORKERS)
    folder = None if out is None else str(absolute_path(out))
    request = TrainingRequest.checked(
        method, plain_settings(method, settings), seeds=seeds, grid=grid, out=folder
    )
    return launch(request, workers=workers)


@options_of(start_training)
def train(method: str, *, progress: Progress | None = None, **options: Any) -> Training:
    """Train, and wait for every run."""
    return start_training(method, **options).wait(progress)


def launch(request: TrainingRequest, *, workers: int | None = None) -> Job[Training]:
    planned = _plan(request)
    out = Path(request.out) if request.out else _own_folder(request, planned[0])
    return _start(request, planned, out, workers)


def resume_runs(training: Training, paths: Iterable[Path] | None = None) -> None:
    """Those of these runs, or of all, that have stopped short."""
    stopped = {run.path for run in training if run.can_resume}
    wanted = stopped if paths is None else stopped.intersection(paths)
    planned = [one for one in _plan(training._request) if training.path / one.folder in wanted]
    _start(training._request, planned, training.path, None)


def own_training_folder() -> Path:
    return open_workspace().root / "training"


def training_envs(method: str) -> Sequence[str]:
    """What the form offers."""
    return open_workspace().runner.quick.submit(_envs, method).result()


def _envs(method: str) -> Sequence[str]:
    from rollscope.training.registry import find_method

    return list(find_method(method).envs())


def _plan(request: TrainingRequest) -> list[PlannedRun]:
    require_writable("launch a job")
    wanted = []
    for variant, config in request.variants():
        demos = gather_demos(config)
        wanted += [
            (config, Run(method=request.method_name, seed=seed, variant=variant, demos=demos))
            for seed in request.seeds
        ]
    plans = open_workspace().runner.quick.submit(plan_runs, wanted, request.settings).result()
    return [replace(plan, run=run) for plan, (_, run) in zip(plans, wanted, strict=True)]


def _own_folder(request: TrainingRequest, first: PlannedRun) -> Path:
    """It follows from the settings, so that the same request resumes, and more seeds join the others."""
    stem = re.sub(r"[^\w.]+", "-", f"{request.method_name}-{request.subject}").strip("-")[:80]
    return own_training_folder() / f"{stem}-{digest([first.record.settings, request.grid])[:6]}"


def _start(
    request: TrainingRequest, planned: Sequence[PlannedRun], out: Path, workers: int | None
) -> Job[Training]:
    workspace, turns = open_workspace(), threading.Semaphore(workers or _MOST_WORKERS)
    training_id = digest([asdict(request), str(out)])[:8]
    with _launching:
        busy = {job.request["path"] for job in training_jobs() if job.state == "running"}
        found = [check_folder(out / one.folder, one.record) for one in planned]
        if taken := next((out / one.folder for one in planned if str(out / one.folder) in busy), None):
            raise UsageError(
                f"{taken} is being trained already. Wait for it, or cancel it on the Train page."
            )
        if request.out is None:
            out.mkdir(parents=True, exist_ok=True)
            workspace.catalog.add_folder(own_training_folder())
        for one, record in zip(planned, found, strict=True):
            about: dict[str, Any] = {"training": training_id, "request": asdict(request), "out": str(out)}
            about |= {"path": str(out / one.folder), "seed": one.run.seed, "variant": one.run.variant.number}
            about["values"] = one.run.variant.values
            is_finished = record is not None and record.state == "finished"
            body = _nothing if is_finished else _Body(one, out, turns)
            RUN_JOB.start(f"{request.title}, seed {one.run.seed}", about, body)
    return TRAINING_JOB.job(training_id)


def _nothing(job: JobContext) -> None:
    """The body of a run that had finished before."""


@dataclass(frozen=True)
class _Body:
    planned: PlannedRun
    out: Path
    turns: threading.Semaphore

    def __call__(self, job: JobContext) -> None:
        runner = open_workspace().runner
        with self.turns:
            job.check()
            runner.run_task_in(runner.training, job, execute, planned=self.planned, out=self.out)
