"""What every background job offers."""

from dataclasses import dataclass
from typing import Any

from rollscope.progress import Progress
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobStatus


@dataclass(frozen=True)
class Job:
    """Work in the background. The dashboard shows the same job. Each kind adds its own `wait`."""

    id: str

    def status(self) -> JobStatus:
        return self._record()

    def cancel(self) -> None:
        """Stop. What has finished is kept."""
        open_workspace().jobs.cancel(self.id)

    def _record(self) -> JobStatus:
        """As it is stored, with its request and its result."""
        return open_workspace().jobs.get(self.id)

    def _result(self, progress: Progress | None) -> Any:
        """Wait for the job's JSON result, or raise what stopped it."""
        return open_workspace().runner.result(self.id, progress)
