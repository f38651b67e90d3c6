"""Work in the background. A feature declares a `JobKind`; whoever starts or finds one holds a `Job`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rollscope.errors import CancelledError, RollscopeError, UsageError
from rollscope.progress import Progress, shown
from rollscope.specs import Json
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord, JobState
from rollscope.workspace.runner import POLL_SECONDS, JobContext

Result = TypeVar("Result")


@dataclass(frozen=True)
class JobKind(Generic[Result]):
    """The methods below `recent` are what an unusual kind overrides."""

    name: str
    """Stored with each job, so it never changes."""
    read: Callable[[JobRecord], Result]
    """The results so far."""

    def start(
        self, title: str, request: Json, body: Callable[[JobContext], Any], *, cluster: str | None = None
    ) -> "Job[Result]":
        """Run `body` on a job thread. It hands heavy work to a pool, and its result must be JSON."""
        return self.job(open_workspace().runner.start(self.name, title, request, body, cluster))

    def job(self, job_id: str) -> "Job[Result]":
        return Job(job_id, self)

    def recent(self, limit: int = 50) -> list[JobRecord]:
        return recent_jobs(self, limit=limit)

    def record(self, job_id: str) -> JobRecord:
        return open_workspace().jobs.get(job_id)

    def cancel(self, job_id: str) -> None:
        open_workspace().jobs.cancel(job_id)

    def resume(self, job: JobRecord) -> "Job[Result]":
        raise UsageError(f"'{job.title}' cannot be resumed. Launch it again; finished work is kept.")

    def milestone(self, job: JobRecord) -> object:
        """What changes whenever there is more to show. None while there is nothing."""
        return job.done or None

    def check_ending(self, job: JobRecord) -> None:
        if job.state == "failed":
            raise RollscopeError(job.error)
        if job.state != "done":
            raise CancelledError(f"The job was {job.state}.")


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """How far a job has got, at the moment that it was asked."""

    state: JobState
    done: int
    total: int
    seconds_left: float | None
    error: str | None


@dataclass(frozen=True)
class Job(Generic[Result]):
    """Work in the background. The dashboard shows the same job."""

    id: str
    kind: JobKind[Result]

    def record(self) -> JobRecord:
        return self.kind.record(self.id)

    def status(self) -> JobStatus:
        job = self.record()
        return JobStatus(
            state=job.state, done=job.done, total=job.total, seconds_left=job.seconds_left, error=job.error
        )

    def results(self) -> Result:
        """What has finished so far."""
        return self.kind.read(self.record())

    def wait(self, progress: Progress | None = None) -> Result:
        """The results when it has ended, or the error that stopped it. Ctrl-C cancels it."""
        self.kind.check_ending(job := self.ended(progress))
        return self.kind.read(job)

    def ended(self, progress: Progress | None = None) -> JobRecord:
        """Blocks until it has ended, in whatever way."""
        try:
            with shown(progress, self.record().title) as report:
                while True:
                    job = self.record()
                    report(job.done, job.total)
                    if job.state != "running":
                        return job
                    time.sleep(POLL_SECONDS / 4)
        except KeyboardInterrupt:
            self.cancel()
            raise

    def updates(self) -> Iterator[Result]:
        """All the results, each time that there are more, until it ends."""
        reported = None
        while True:
            job = self.record()
            if (milestone := self.kind.milestone(job)) not in (None, reported):
                reported = milestone
                yield self.kind.read(job)
            if job.state == "failed":
                raise RollscopeError(job.error)
            if job.state != "running":
                return
            time.sleep(POLL_SECONDS)

    def cancel(self) -> None:
        """Stop. What has finished is kept."""
        self.kind.cancel(self.id)

    def resume(self) -> "Job[Result]":
        """Carry on with what was stopped."""
        return self.kind.resume(self.record())

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.kind.name}>"


def recent_jobs(*kinds: JobKind[Any], limit: int = 50) -> list[JobRecord]:
    """Newest first, of these kinds or of all. A negative limit is none."""
    return open_workspace().jobs.newest(*(kind.name for kind in kinds), limit=limit)


def no_results(_job: JobRecord) -> None:
    """The `read` of a kind that leaves what it makes in the workspace."""
