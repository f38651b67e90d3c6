"""The Library's folders and items, the room that the workspace takes, and what works on this machine.

Workers and the server's start import this, so pandas and the rollouts are imported where they are used.
"""

import math
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.errors import MissingExtraError, RollscopeError, UsageError
from rollscope.files import DEMO_FOLDER, PathLike
from rollscope.formats.items import Item
from rollscope.formats.plan import Fact
from rollscope.library import doctor
from rollscope.library.results import (
    PARTS,
    Finding,
    Show,
    StoredResult,
    Usage,
    filtered,
    item_table,
    rows_of,
    shown_columns,
)
from rollscope.options import checked_arguments
from rollscope.outputs import RECEIPTS
from rollscope.rollout_options import Overrides
from rollscope.workspace import home
from rollscope.workspace.access import require_writable
from rollscope.workspace.bundles import adopt_demo
from rollscope.workspace.database import Database
from rollscope.workspace.films import CAP_SETTING, trim_films
from rollscope.workspace.folders import nothing_found, scan, source_path
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.workers.pool import WorkerPool

if TYPE_CHECKING:
    import pandas as pd


def add_folder(source: PathLike, *, may_be_empty: bool = False) -> list[Item]:
    """Keep a folder in the Library, and list what is in it."""
    require_writable("open a folder")
    path = source_path(source)
    items = scan(path)
    if not items and not (may_be_empty and path.is_dir()):
        raise nothing_found(path)
    open_workspace().catalog.add_folder(path)
    return items


def add_demo() -> None:
    open_workspace().catalog.add_folder(source_path("demo"))


def remove_folder(path: Path) -> None:
    """Take a folder off the Library's list. Its files and its results stay."""
    open_workspace().catalog.remove_folder(path)


def checkpoint_facts(item: Item) -> list[Fact]:
    """A checkpoint's or a level's network, spaces, wrappers and hyperparameters, each with its source."""
    return open_workspace().runner.quick.submit(_facts, item).result()


def env_choices(item: Item | None) -> tuple[list[str], list[str]]:
    """The envs whose spaces fit the checkpoint, and all the others."""
    return open_workspace().runner.quick.submit(_env_choices, item).result()


def examine() -> Iterator[Finding]:
    """What works here. Each thing is really tried, in a worker, so that a crash is a finding too."""
    with WorkerPool(1) as pool:
        for area, name, probe, fix in doctor.probes():
            try:
                yield Finding(area=area, name=name, state="ok", detail=pool.submit(probe).result())
            except MissingExtraError as error:
                detail, _, remedy = str(error).rpartition(". ")
                yield Finding(area=area, name=name, state="missing", detail=f"{detail}.", fix=remedy)
            except RollscopeError as error:
                yield Finding(area=area, name=name, state="broken", detail=str(error), fix=fix)
    yield from doctor.workspace_findings()


def _facts(item: Item) -> list[Fact]:
    from rollscope.formats.checkpoints.planning import agent_facts
    from rollscope.formats.hierarchy_runs.actors import level_facts

    return agent_facts(item, Overrides()) if item.kind == "checkpoint" else level_facts(Path(item.path))


def _env_choices(item: Item | None) -> tuple[list[str], list[str]]:
    from rollscope.envs.catalog import known_env_ids
    from rollscope.formats.checkpoints.planning import fitting_envs

    fitting = [] if item is None or item.problem else fitting_envs(item)
    return fitting, [env for env in known_env_ids() if env not in fitting]


@checked_arguments
def scan_table(
    *paths: PathLike,
    show: Show = "checkpoints",
    search: str = "",
    envs: Sequence[str] = (),
    algorithms: Sequence[str] = (),
) -> "pd.DataFrame":
    """What `scan` finds, as the Library shows it, with the mean return of each that was rolled out.

    Args:
        show: a row for each checkpoint, for each run at its last checkpoint, or for each other file.
        search: words that a row must all hold, in any case.
    """
    envs, algorithms = ([given] if isinstance(given, str) else given for given in (envs, algorithms))
    rows = filtered(rows_of(with_scores(item_table(scan(*paths))), show), search, envs, algorithms)
    return shown_columns(rows, show).reset_index(drop=True)


def with_scores(table: "pd.DataFrame") -> "pd.DataFrame":
    """Adds each checkpoint's mean return, where it has a fair one, and the verdict on it."""
    from rollscope.library.fair_scores import fair_rollouts

    checkpoints = table[table["kind"] == "checkpoint"]
    shown = fair_rollouts(checkpoints["path"])
    scores = {path: rollout.mean and rollout.mean.value for path, rollout in shown.items()}
    verdicts = {path: rollout.proof.verdict for path, rollout in shown.items()}
    return table.assign(
        mean_return=table["path"].map(scores).astype(float), against_log=table["path"].map(verdicts)
    )


_PART_BY_PREFIX = {
    "episodes": "episodes",
    "films": "films",
    "reward-scores": "scores",
    "boards": "pins",
    **dict.fromkeys(("index", "records", RECEIPTS), "index"),
}
_ALL = -1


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
    home.delete_results(workspace, job_ids, rollout_ids)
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
