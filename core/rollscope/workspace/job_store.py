"""Job state. It lives in the index, so that any tab or process can watch a job or cancel it."""

import json
import math
import socket
import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import psutil

from rollscope.errors import CancelledError, UsageError, WorkspaceError
from rollscope.specs import Json, digest
from rollscope.workspace.access import require_writable
from rollscope.workspace.database import Database

JobState = Literal["running", "done", "failed", "cancelled", "interrupted"]
_MOST_ADVANCES = 128
_REPORT_EVERY_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class JobRecord:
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

    @property
    def from_demo(self) -> bool:
        """The demo's jobs have tiny times, so that they sort below every job of the user's own."""
        return self.created < 1e6


class JobStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        # On a full disk, a job must still end for whoever waits on it here.
        self._unsaved: dict[str, dict[str, Any]] = {}

    def create(self, kind: str, title: str, request: Json) -> str:
        job_id, now = uuid.uuid4().hex[:8], time.time()
        self.save(JobRecord(id=job_id, kind=kind, title=title, request=request, state="running", created=now))
        return job_id

    def save(self, job: JobRecord) -> None:
        row = (
            *(job.id, job.kind, json.dumps(job.title), json.dumps(job.request), job.state, _this_process()),
            *(job.created, job.finished, job.done, job.total, job.seconds_left),
            *(json.dumps(job.result), json.dumps(job.error)),
        )
        self._database.put("jobs", [row])

    def finish(self, job_id: str, state: JobState, *, result: Any = None, error: str | None = None) -> None:
        """The first ending stands, so a cancelled job stays cancelled."""
        outcome = {"result": json.dumps(result), "error": json.dumps(error)}
        self._unsaved.setdefault(job_id, {"state": state, "finished": time.time(), **outcome})
        self._save_endings()

    def update(self, job_id: str, *, request: Json, title: str | None = None) -> None:
        """For a job that takes on more work as it runs."""
        changed = {"request": request} if title is None else {"request": request, "title": title}
        self._database.update("jobs", job_id, {name: json.dumps(one) for name, one in changed.items()})

    def cancel(self, job_id: str) -> None:
        require_writable("cancel a job")
        self.finish(job_id, "cancelled")

    def delete(self, job_ids: Collection[str]) -> None:
        self._database.remove("jobs", job_ids)
        for job_id in job_ids:
            self._metrics_file(job_id).unlink(missing_ok=True)

    def is_running(self, job_id: str) -> bool:
        statement = "SELECT 1 FROM jobs WHERE id = ? AND state = 'running'"
        return job_id not in self._unsaved and bool(self._database.query(statement, job_id))

    def get(self, job_id: str) -> JobRecord:
        if not (found := self._select("WHERE id = ?", job_id)):
            raise UsageError(f"This workspace has no job '{job_id}'. Pick another one.")
        return found[0]

    def newest(self, *kinds: str, limit: int = 50) -> list[JobRecord]:
        """Of these kinds, or of any if none is given. A negative limit is none."""
        of_kinds = f"WHERE kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
        return self._select(f"{of_kinds} ORDER BY created DESC LIMIT ?", *kinds, limit)

    def metrics(self, job_id: str) -> dict[str, list[tuple[int, float]]]:
        """For each metric that the job has reported, its (units done, value) points."""
        curves = defaultdict(list)
        with suppress(FileNotFoundError):
            for line in self._metrics_file(job_id).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A line that a kill cut short, or is being written.
                    done, values = json.loads(line)
                    for name, value in values.items():
                        curves[name].append((done, value))
        return dict(curves)

    def latest_metrics(self, job_id: str) -> dict[str, float]:
        return {name: points[-1][1] for name, points in self.metrics(job_id).items()}

    def add_metrics(self, job_id: str, done: int, metrics: dict[str, float]) -> None:
        path = self._metrics_file(job_id)
        with suppress(OSError):  # A gap in a live curve is no reason to stop the work.
            path.parent.mkdir(exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps([done, {name: float(value) for name, value in metrics.items()}]) + "\n")

    def set_progress(self, job_id: str, done: int, total: int, seconds_left: float | None) -> None:
        statement = "UPDATE jobs SET done = ?, total = ?, seconds_left = ? WHERE id = ?"
        self._database.query(statement, done, total, seconds_left, job_id)

    def _select(self, which: str, *parameters: Any) -> list[JobRecord]:
        self._save_endings()
        unsaved = dict(self._unsaved)
        rows = map(dict, self._database.query(f"SELECT * FROM jobs {which}", *parameters))
        return [
            _record(row | unsaved.get(row["id"], {}) if row["state"] == "running" else row) for row in rows
        ]

    def _save_endings(self) -> None:
        for job_id, ending in list(self._unsaved.items()):
            with suppress(WorkspaceError):
                self._database.update("jobs", job_id, ending, only_if="state = 'running'")
                self._unsaved.pop(job_id, None)

    def _metrics_file(self, job_id: str) -> Path:
        return self._database.root / "curves" / f"{digest(job_id)}.jsonl"


class JobProgress:
    """The `Progress` of one job. Call it as often as is convenient; it writes a few times a second."""

    def __init__(self, jobs: JobStore, job_id: str) -> None:
        self._jobs = jobs
        self._job_id = job_id
        self._written = -math.inf
        self._last = (0, 0)
        self._advances: list[tuple[float, int]] = []

    def __call__(self, done: int, total: int, **metrics: float) -> None:
        done, total, now = int(done), int(total), time.monotonic()
        if metrics:
            self._jobs.add_metrics(self._job_id, done, metrics)
        # Cached work, the wait for the first result, and a phase that is over say nothing about the rate.
        if done < self._last[0] or total != self._last[1]:
            self._advances = []
        elif done > self._last[0]:
            kept = self._advances[::2] if len(self._advances) > _MOST_ADVANCES else self._advances
            is_soon = len(kept) > 1 and kept[-1][0] - kept[-2][0] < _REPORT_EVERY_SECONDS
            self._advances = [*(kept[:-1] if is_soon else kept), (now, done)]
        self._last = (done, total)
        if done < total and now - self._written < _REPORT_EVERY_SECONDS:
            return
        self._written = now
        self._jobs.set_progress(self._job_id, done, total, _seconds_left(self._advances, total))
        if not self._jobs.is_running(self._job_id):
            raise CancelledError("The job was cancelled.")


def _seconds_left(advances: Sequence[tuple[float, int]], total: int) -> float | None:
    """None until the rate is steady. Workers warm up and batches grow, so at first it is far too low."""
    # A slow start is forgotten once the later half is steady by itself.
    later = [one for one in advances if 2 * one[0] >= advances[0][0] + advances[-1][0]]
    left = _forecast(advances, total)
    return _forecast(later, total) if left is None else left


def _forecast(advances: Sequence[tuple[float, int]], total: int) -> float | None:
    if len(advances) < 3:
        return None
    (began, first), (now, done) = advances[0], advances[-1]
    halfway, then = min(advances[1:-1], key=lambda one: abs(2 * one[0] - began - now))
    if not began < halfway < now:
        return None
    early, late = (then - first) / (halfway - began), (done - then) / (now - halfway)
    left = (total - done) / late
    # The longer the forecast, the longer the rate must have held.
    is_proven = now - began >= min(max(2, left / 20), 60)
    return left if is_proven and max(early, late) <= 2 * min(early, late) else None


def _record(row: dict[str, Any]) -> JobRecord:
    owner = row.pop("owner")
    job = JobRecord(**row | {name: json.loads(row[name]) for name in ("title", "request", "result", "error")})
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
