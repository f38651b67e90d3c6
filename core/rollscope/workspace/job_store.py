"""Job state. It lives in the index, so that any tab or process can watch a job or cancel it."""

import json
import math
import socket
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal

import psutil

from rollscope.errors import CancelledError, UsageError
from rollscope.specs import Json
from rollscope.workspace.database import Database
from rollscope.workspace.read_only import require_writable

JobState = Literal["running", "done", "failed", "cancelled", "interrupted"]
_REPORT_EVERY_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    id: str
    kind: str
    title: str
    request: Json
    state: JobState
    created: float
    finished: float | None = None
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    result: Any = None
    error: str | None = None


class JobStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, kind: str, title: str, request: Json) -> str:
        job = JobStatus(
            id=uuid.uuid4().hex[:8],
            kind=kind,
            title=title,
            request=request,
            state="running",
            created=time.time(),
        )
        self.save(job)
        return job.id

    def save(self, job: JobStatus) -> None:
        self._database.query(
            "INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(job.id, job.kind, json.dumps(job.title), json.dumps(job.request), job.state, _this_process()),
            *(job.created, job.finished, job.done, job.total, job.seconds_left),
            *(json.dumps(job.result), json.dumps(job.error)),
        )

    def finish(self, job_id: str, state: JobState, *, result: Any = None, error: str | None = None) -> None:
        """The first ending stands, so a cancelled job stays cancelled."""
        self._database.query(
            "UPDATE jobs SET state = ?, finished = ?, result = ?, error = ? "
            "WHERE id = ? AND state = 'running'",
            *(state, time.time(), json.dumps(result), json.dumps(error), job_id),
        )

    def cancel(self, job_id: str) -> None:
        require_writable("cancel a job")
        self.finish(job_id, "cancelled")

    def is_running(self, job_id: str) -> bool:
        return bool(self._database.query("SELECT 1 FROM jobs WHERE id = ? AND state = 'running'", job_id))

    def get(self, job_id: str) -> JobStatus:
        rows = self._database.query("SELECT * FROM jobs WHERE id = ?", job_id)
        if not rows:
            raise UsageError(f"This workspace has no job '{job_id}'. Pick another one.")
        return _status(dict(rows[0]))

    def newest(self, *kinds: str, limit: int = 50) -> list[JobStatus]:
        rows = self._database.query(
            "SELECT * FROM jobs WHERE kind IN (SELECT value FROM json_each(?)) ORDER BY created DESC LIMIT ?",
            *(json.dumps(kinds), limit),
        )
        return [_status(dict(row)) for row in rows]

    def metrics(self, job_id: str) -> dict[str, list[tuple[int, float]]]:
        """For each metric that the job has reported, its (units done, value) points."""
        curves = defaultdict(list)
        query = "SELECT name, done, value FROM job_metrics WHERE job = ? ORDER BY rowid"
        for name, done, value in self._database.query(query, job_id):
            curves[name].append((done, math.nan if value is None else value))
        return dict(curves)

    def add_metrics(self, job_id: str, done: int, metrics: dict[str, float]) -> None:
        rows = [(job_id, done, name, float(value)) for name, value in metrics.items()]
        self._database.write_many("INSERT INTO job_metrics VALUES (?, ?, ?, ?)", rows)

    def set_progress(self, job_id: str, done: int, total: int, seconds_left: float | None) -> None:
        self._database.query(
            "UPDATE jobs SET done = ?, total = ?, seconds_left = ? WHERE id = ?",
            *(done, total, seconds_left, job_id),
        )


class JobProgress:
    """The `Progress` of one job. Call it as often as is convenient; it writes a few times a second."""

    def __init__(self, jobs: JobStore, job_id: str) -> None:
        self._jobs = jobs
        self._job_id = job_id
        self._written = -math.inf
        self._origin: tuple[float, int] | None = None
        self._last = (0, 0)

    def __call__(self, done: int, total: int, **metrics: float) -> None:
        done, total, now = int(done), int(total), time.monotonic()
        if metrics:
            self._jobs.add_metrics(self._job_id, done, metrics)
        # The rate is measured from here: cached work, and a phase that is over, say nothing about it.
        if self._origin is None or done < self._last[0] or total != self._last[1]:
            self._origin = (now, done)
        self._last = (done, total)
        if done < total and now - self._written < _REPORT_EVERY_SECONDS:
            return
        self._written = now
        elapsed, advanced = now - self._origin[0], done - self._origin[1]
        seconds_left = elapsed / advanced * (total - done) if advanced else None
        self._jobs.set_progress(self._job_id, done, total, seconds_left)
        if not self._jobs.is_running(self._job_id):
            raise CancelledError("The job was cancelled.")


def _status(row: dict[str, Any]) -> JobStatus:
    owner = row.pop("owner")
    job = JobStatus(**row | {name: json.loads(row[name]) for name in ("title", "request", "result", "error")})
    return replace(job, state="interrupted") if job.state == "running" and _is_gone(owner) else job


def _this_process() -> str:
    process = psutil.Process()
    return json.dumps([socket.gethostname(), process.pid, process.create_time()])


def _is_gone(owner: str) -> bool:
    host, pid, started = json.loads(owner)
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(pid)
        # Process ids are reused; the start time tells the owner from a later process.
        return bool(abs(process.create_time() - started) > 2 or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return True
