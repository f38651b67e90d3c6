"""How much room the workspace takes, and making some."""

import math
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.outputs import RECEIPTS
from rollscope.workspace import deletion
from rollscope.workspace.bundles import adopt_demo
from rollscope.workspace.database import Database
from rollscope.workspace.film_files import trim_films
from rollscope.workspace.films import CAP_SETTING
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.read_only import require_writable

PARTS = {
    "episodes": "Episodes",
    "films": "Films",
    "scores": "Reward scores",
    "pins": "Pins",
    "made": "Trained and generated here",
    "index": "Index",
}
_PART_BY_PREFIX = {
    "episodes": "episodes",
    "films": "films",
    "reward-scores": "scores",
    "boards": "pins",
    **dict.fromkeys(("index", "records", RECEIPTS), "index"),
}
_ALL = -1


@dataclass(frozen=True, kw_only=True)
class Usage:
    root: Path
    parts: dict[str, int]
    """Bytes, under the keys of `PARTS`."""
    film_cap: int

    @property
    def total(self) -> int:
        return sum(self.parts.values())


@dataclass(frozen=True, kw_only=True)
class StoredResult:
    """The episodes of one job."""

    id: str
    title: str
    created: float
    size: int
    """In bytes, counting in full the episodes that other results share."""


def workspace_usage() -> Usage:
    workspace, parts = open_workspace(), dict.fromkeys(PARTS, 0)
    for entry in workspace.root.iterdir():
        known = (part for prefix, part in _PART_BY_PREFIX.items() if entry.name.startswith(prefix))
        parts[next(known, "made")] += _size_of(entry)
    return Usage(root=workspace.root, parts=parts, film_cap=workspace.films.cap)


def stored_results() -> list[StoredResult]:
    """What can be deleted, newest first: not the demo's results, nor a job that is still running."""
    workspace = open_workspace()
    keys = {record.id: record.key for record in workspace.rollouts.newest(_ALL) if record.key}
    sizes = {key: _size_of(workspace.root / "episodes" / key) for key in set(keys.values())}
    return [
        StoredResult(
            id=job.id,
            title=job.title,
            created=job.created,
            size=sum(sizes[key] for key in {keys[one] for one in job.request["rollouts"] if one in keys}),
        )
        for job in _jobs()
        if _can_go(job)
    ]


def delete_results(ids: Sequence[str]) -> None:
    """Delete these results. Episodes that another result uses stay, and so does every pin."""
    jobs = {job.id: job for job in _jobs()}
    for job_id in ids:
        if job_id not in jobs or not _can_go(jobs[job_id]):
            why = "is running or belongs to the demo" if job_id in jobs else "is not in this workspace"
            raise UsageError(f"The result '{job_id}' {why}. `rollscope workspace` lists those that can go.")
    _delete(ids)


def delete_all_results() -> None:
    """Every episode but the demo's, with all films and reward scores. Pins and trained files stay."""
    require_writable("delete results")
    workspace = open_workspace()
    if running := [job for job in workspace.jobs.newest(limit=_ALL) if job.state == "running"]:
        raise UsageError(f"'{running[0].title}' is still running. Cancel it or wait, then delete.")
    _delete([job.id for job in _jobs() if _can_go(job)], [one.id for one in workspace.rollouts.newest(_ALL)])
    for scores in workspace.root.glob("reward-scores-*"):
        shutil.rmtree(scores, ignore_errors=True)
    clear_films()


def clear_films() -> None:
    """They are made again when someone watches."""
    require_writable("delete films")
    trim_films(open_workspace().films.folder, 0, spare_recent=False)


def set_film_cap(megabytes: float) -> None:
    require_writable("change the cap on films")
    if not (math.isfinite(megabytes) and 1 <= megabytes <= 1e9):
        raise UsageError(f"The cap on films is {megabytes:g} MB. Give a number of megabytes, 1 or more.")
    workspace = open_workspace()
    workspace.settings.set(CAP_SETTING, round(megabytes * 1e6))
    trim_films(workspace.films.folder, workspace.films.cap, spare_recent=False)


def _jobs() -> list[JobRecord]:
    return [job for job in open_workspace().jobs.newest(limit=_ALL) if "rollouts" in job.request]


def _can_go(job: JobRecord) -> bool:
    return job.state != "running" and not job.from_demo


def _delete(job_ids: Sequence[str], rollout_ids: Sequence[str] = ()) -> None:
    workspace = open_workspace()
    deletion.delete_results(workspace, job_ids, rollout_ids)
    # The demo has rollouts that belong to no job, and may have shared them with these.
    workspace.settings.set("demo", None)
    if DEMO_FOLDER in workspace.catalog.folders():
        adopt_demo(workspace)
    # Deleting lengthens SQLite's log, and the workspace must not grow by it.
    Database(workspace.root / "index.sqlite").query("PRAGMA wal_checkpoint(TRUNCATE)")


def _size_of(path: Path) -> int:
    """Links are not followed: what they point to is not the workspace's."""
    inside = () if path.is_symlink() else os.walk(path)
    files = [os.path.join(folder, name) for folder, _, names in inside for name in names]  # noqa: PTH118
    total = 0
    for file in files if path.is_dir() else [path]:
        with suppress(OSError):
            total += os.lstat(file).st_size
    return total
