"""What every background job offers."""

from dataclasses import dataclass
from typing import Any

from rollscope.progress import Progress
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord, JobState


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """How far a job has got, at the moment that it was asked."""

    state: JobState
    done: int
    total: int
    seconds_left: float | None
    error: str | None


@dataclass(frozen=True)
class Job:
    """Work in the background. The dashboard shows the same job. Each kind adds its own `wait`."""

    id: str

    def status(self) -> JobStatus:
        job = self._record()
        return JobStatus(
            state=job.state, done=job.done, total=job.total, seconds_left=job.seconds_left, error=job.error
        )

    def cancel(self) -> None:
        """Stop. What has finished is kept."""
        open_workspace().jobs.cancel(self.id)

    def _record(self) -> JobRecord:
        """As it is stored, with its request and its result."""
        return open_workspace().jobs.get(self.id)

    def _result(self, progress: Progress | None) -> Any:
        """Wait for the job's JSON result, or raise what stopped it."""
        return open_workspace().runner.result(self.id, progress)
