"""The thread pool that owns the jobs, and the worker pools that it feeds."""

import importlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from rollscope.engine.heartbeat import beat, watched
from rollscope.errors import CancelledError, describe_error
from rollscope.progress import Progress
from rollscope.specs import Json
from rollscope.workspace.access import require_writable
from rollscope.workspace.cluster.choice import cluster_for
from rollscope.workspace.cluster.pool import ClusterPool
from rollscope.workspace.database import Database
from rollscope.workspace.job_store import JobProgress, JobStore
from rollscope.workspace.workers.pool import REPEATABLE, WorkerPool

T = TypeVar("T")
POLL_SECONDS = 0.1
_MOST_JOBS = 512
_MOST_DEFAULT_WORKERS = 8
_PLANNING_MODULES = (
    "rollscope.workspace.planning",
    "rollscope.engine.distant_statistics",
    "rollscope.formats.logs.scores",
    "pandas",
    "pydantic.type_adapter",
)
_EPISODE_MODULES = (
    "rollscope.workspace.rollout_job",
    "rollscope.engine.policy_loaders",
    "rollscope.engine.running",
)
_USUALLY_WITHOUT_TORCH = {"sb3", "team", "onnx", "keras", "torchscript", "torch-export", "q-table"}


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_DEFAULT_WORKERS)


@dataclass(frozen=True, kw_only=True)
class JobContext:
    """What a job's body is given on its thread."""

    id: str
    progress: Progress
    is_wanted: Callable[[], bool]
    cluster: str | None = None
    """The address of the scheduler that runs its episodes."""

    def check(self) -> None:
        if not self.is_wanted():
            raise CancelledError("The job was cancelled.")

    def result_of(self, pool: WorkerPool | ClusterPool, future: Future[T]) -> T:
        """Wait for a worker, and stop it if the job is cancelled meanwhile."""
        while not wait([future], timeout=POLL_SECONDS).done:
            if not self.is_wanted():
                pool.abort(future)
                self.check()
        return future.result()


@dataclass(frozen=True)
class EpisodeWorkers:
    """Where a job's episodes run."""

    pool: WorkerPool | ClusterPool
    count: Callable[[], int]
    """How many calls to keep in flight. On a cluster, that changes as workers come and go."""


class Runner:
    """Separate pools keep a film from queueing behind a rollout, or a rollout or a fit behind training."""

    def __init__(self, jobs: JobStore, index: Path) -> None:
        self._jobs = jobs
        self._index = index
        self._threads = ThreadPoolExecutor(_MOST_JOBS, thread_name_prefix="rollscope-job")
        self._own: set[str] = set()
        self._warmed: set[tuple[str, ...]] = set()
        self._clusters: dict[str, ClusterPool] = {}
        self.quick = WorkerPool(2, tries=REPEATABLE)
        self.rollouts = WorkerPool(default_workers(), niceness=5, tries=REPEATABLE)
        self.tasks = WorkerPool(default_workers(), niceness=10)
        self.training = WorkerPool(default_workers(), niceness=15)

    def start(
        self, kind: str, title: str, request: Json, body: Callable[[JobContext], Any], cluster: str | None
    ) -> str:
        """Run `body` on a job thread. Its episodes run on `cluster`, or else where `--cluster` chose."""
        require_writable("launch a job")
        address = cluster_for(cluster)
        job_id = self._jobs.create(kind, title, request)
        self._own.add(job_id)
        self._threads.submit(self._run, job_id, body, address)
        return job_id

    def run_task(self, job: JobContext, function: Callable[..., T], /, **arguments: Any) -> T:
        """From a job's body: call `function(**arguments, progress=...)` in a worker, and wait."""
        return self.run_task_in(self.tasks, job, function, **arguments)

    def run_task_in(
        self, pool: WorkerPool, job: JobContext, function: Callable[..., T], /, **arguments: Any
    ) -> T:
        future: Future[T] = pool.submit(_call_with_progress, self._index, job.id, function, arguments)
        return job.result_of(pool, future)

    @contextmanager
    def episode_workers(self, job: JobContext, workers: int | None) -> Iterator[EpisodeWorkers]:
        """From a job's body: this many local processes, or at most this many of the cluster's."""
        if job.cluster is None:
            count = workers or default_workers()
            self.rollouts.size = max(self.rollouts.size, count)
            yield EpisodeWorkers(self.rollouts, lambda: count)
        else:
            pool = self._clusters.setdefault(job.cluster, ClusterPool(job.cluster))
            with pool.in_use():
                yield EpisodeWorkers(pool, lambda: min(pool.capacity(), workers or pool.capacity()))

    def warm_up(self, formats: set[str]) -> None:
        """Start the workers now, so that a first launch of checkpoints in these formats does not wait."""
        for_episodes = (*_EPISODE_MODULES, "torch") if formats - _USUALLY_WITHOUT_TORCH else _EPISODE_MODULES
        for pool, modules in ((self.quick, _PLANNING_MODULES), (self.rollouts, for_episodes)):
            if modules not in self._warmed:
                self._warmed.add(modules)
                for _ in range(pool.size):
                    pool.submit(_import, *modules)

    def warm_one(self) -> None:
        """Start an episode worker, so that a first launch has it by the time that planning is over."""
        if not (self._warmed or self._own):
            self.rollouts.submit(_import, *_EPISODE_MODULES)

    def stop(self) -> None:
        """End this process's jobs and workers at once. The jobs can be resumed."""
        for job_id in list(self._own):
            self._jobs.finish(job_id, "interrupted")
        for pool in (self.quick, self.rollouts, self.tasks, self.training, *self._clusters.values()):
            pool.shutdown()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _run(self, job_id: str, body: Callable[[JobContext], Any], cluster: str | None) -> None:
        progress = JobProgress(self._jobs, job_id)
        job = JobContext(
            id=job_id, progress=progress, is_wanted=lambda: self._jobs.is_running(job_id), cluster=cluster
        )
        try:
            self._jobs.finish(job_id, "done", result=body(job))
        except CancelledError:
            self._jobs.finish(job_id, "interrupted")
        except Exception as error:
            self._jobs.finish(job_id, "failed", error=describe_error(error))
        finally:
            self._own.discard(job_id)


def _call_with_progress(index: Path, job_id: str, function: Callable[..., T], arguments: Json) -> T:
    report = JobProgress(JobStore(Database(index)), job_id)

    def progress(done: int, total: int, **metrics: float) -> None:
        beat()
        report(done, total, **metrics)

    with watched(patiently=True):
        return function(**arguments, progress=progress)


def _import(*modules: str) -> None:
    for module in modules:
        importlib.import_module(module)
