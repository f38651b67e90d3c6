"""Composing low levels with high levels, and comparing ways to transfer a hierarchy to a new body."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from rollscope.envs.hierarchy.maze import U_MAZE
from rollscope.envs.hierarchy.parts import BODIES, TASKS
from rollscope.errors import UsageError, WorkspaceError
from rollscope.files import PathLike, existing_path, short_path
from rollscope.hierarchy.families import (
    Lineup,
    find_families,
    find_runs,
    group_runs,
    read_run,
    sweep_lineups,
    transfer_lineups,
)
from rollscope.hierarchy.options import PairOptions, SweepOptions, TransferOptions
from rollscope.hierarchy.planning import known_task, plan_sweep
from rollscope.hierarchy.results import Cell, Sweep
from rollscope.hierarchy.scores import FORMAT_VERSION, Scores, SweepRequest, measure_tracking, subgoal_field
from rollscope.options import with_options
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.rollout_options import ComputeOptions
from rollscope.specs import Json
from rollscope.user_code import import_modules, imported_modules
from rollscope.workspace.access import require_writable
from rollscope.workspace.home import Workspace, open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import JobContext

Paths = PathLike | Sequence[PathLike]


def _read_sweep(job: JobRecord) -> Sweep:
    """Pairs that were refused have their errors from the start."""
    if job.request["format"] > FORMAT_VERSION:
        raise WorkspaceError("This sweep was made by a newer Rollscope. Upgrade Rollscope to read it.")
    request = from_json(SweepRequest, job.request)
    if stored := (job.result or {}).get("scores"):
        scores = from_json(dict[str, Scores], stored)
    else:
        scores = {rollout: _scores_so_far(open_workspace(), rollout) for rollout in request.rollouts}
    cells = [Cell.from_plan(cell, scores) for cell in request.cells]
    return Sweep(cells=cells, episodes=request.episodes, seed=request.seed, arguments=request.arguments)


SWEEP_JOB, TRANSFER_JOB = JobKind("sweep", _read_sweep), JobKind("transfer", _read_sweep)


@with_options
def compose(
    low: Paths,
    high: Paths,
    *,
    options: SweepOptions,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Sweep:
    """Run every low level under every high level. Stored episodes are not run again.

    Args:
        low: run folders, zips in them, or folders of runs. With `[]`, each high level's own low level.
        high: likewise. Runs in one folder whose names differ only in their seed share a cell.

    Raises:
        UsageError: for a bad argument, or if no pair at all can be run.
        MismatchError: if the levels are given the wrong way round.
    """
    return start_sweep(low, high, options=options, compute=compute).wait(progress)


@with_options
def start_sweep(low: Paths, high: Paths, *, options: SweepOptions, compute: ComputeOptions) -> Job[Sweep]:
    """As `compose`, in the background."""
    import_modules(compute.imports)
    lows, highs = find_families(_as_list(low), "low"), find_families(_as_list(high), "high")
    if not highs:
        raise UsageError("No high level was given. Give a run folder, or a folder of them.")
    options = replace(options, task=options.task and known_task(options.task))
    lineups = sweep_lineups(lows, highs, options.pairing)
    low_names, high_names = {one.low for one in lineups}, {one.high for one in lineups}
    title = f"{_side_title(low_names, 'low')} × {_side_title(high_names, 'high')}"
    levels: dict[str, Any] = {"low": _short_paths(low), "high": _short_paths(high)}
    if options.pairing != "seed":
        levels["pairing"] = options.pairing
    return _launch(SWEEP_JOB, title, levels, lineups, options, compute)


@with_options
def compare_transfer(
    folders: Paths, *, options: TransferOptions, compute: ComputeOptions, progress: Progress | None = None
) -> Sweep:
    """Compare the ways to put a new `body` on a `task`, all on the same episodes.

    It scores zero-shot transfer, each repair and training from scratch, as far as the runs in `folders`
    provide them.
    """
    return start_transfer_comparison(folders, options=options, compute=compute).wait(progress)


@with_options
def start_transfer_comparison(
    folders: Paths, *, options: TransferOptions, compute: ComputeOptions
) -> Job[Sweep]:
    """As `compare_transfer`, in the background."""
    import_modules(compute.imports)
    options = replace(options, task=known_task(options.task))
    runs = [run for folder in _as_list(folders) for run in find_runs(existing_path(folder))]
    lineups = transfer_lineups(group_runs(runs), options.body, options.task)
    levels = {"folders": _short_paths(folders), "body": options.body}
    return _launch(TRANSFER_JOB, f"{options.body} on {options.task}", levels, lineups, options, compute)


def body_names() -> list[str]:
    return list(BODIES)


def task_names() -> list[str]:
    return list(TASKS)


def default_maze() -> str:
    return U_MAZE


def level_choices(folders: Iterable[str]) -> dict[str, list[Path]]:
    """Run folders by label, for a form: each experiment with all its seeds, and then each run alone."""
    families = group_runs(read_run(Path(folder)) for folder in folders)
    choices = {
        f"{family.name} · {len(family.runs)} seeds": [run.path for run in family.runs]
        for family in families
        if len(family.runs) > 1
    }
    runs = [run for family in families for run in family.runs]
    counts = Counter(run.name for run in runs)
    for run in runs:
        where = f" ({short_path(run.path.parent)})" if counts[run.name] > 1 else ""
        choices[run.name + where] = [run.path]
    return choices


def check_film_path(path: Path, overwrite: bool) -> None:
    """Refuse now what `save_film` would refuse after the sweep."""
    from rollscope.media.video import film_output

    if not path.is_dir():
        film_output(path, overwrite)


def _launch(
    kind: JobKind[Sweep],
    title: str,
    levels: Mapping[str, Any],
    lineups: Sequence[Lineup],
    options: PairOptions,
    compute: ComputeOptions,
) -> Job[Sweep]:
    """`levels` holds the arguments that chose the lineups."""
    require_writable("launch a job")
    workspace = open_workspace()
    cells, records = workspace.runner.quick.submit(plan_sweep, lineups, options).result()
    if not records:
        raise UsageError("\n".join(dict.fromkeys(str(Cell.from_plan(cell, {}).error) for cell in cells)))
    workspace.rollouts.save(records)
    chosen = {name: getattr(options, name) for name in ("task", "task_options", "k", "diagnose")}
    chosen["imports"] = list(imported_modules())
    request = SweepRequest(
        arguments={**levels, **{name: value for name, value in chosen.items() if value}},
        cells=cells,
        episodes=options.episodes,
        seed=options.seed,
        rollouts=[record.id for record in records],
    )
    body = partial(_run_sweep, workspace, records, compute.workers)
    return kind.start(title, asdict(request), body, cluster=compute.cluster)


def _run_sweep(
    workspace: Workspace, records: Sequence[RolloutRecord], workers: int | None, job: JobContext
) -> Json:
    counts = run_rollouts(workspace, job, records, workers=workers)
    return {**counts, "scores": {one.id: asdict(_final_scores(workspace, job, one)) for one in records}}


def _final_scores(workspace: Workspace, job: JobContext, record: RolloutRecord) -> Scores:
    job.check()
    assert record.spec is not None
    scores, handover = _scores_so_far(workspace, record.id), record.spec.policy.options.get("handover")
    if handover is None or scores.error:
        return scores
    if record.spec.env.kwargs.get("ideal"):
        pool = workspace.runner.rollouts
        field = job.result_of(pool, pool.submit(subgoal_field, record.spec, record.first_seed))
        return replace(scores, field=field)
    episodes = workspace.episodes.episodes(record.key, record.seeds)
    return replace(scores, tracking=measure_tracking(episodes, handover["epsilon_low"]))


def _scores_so_far(workspace: Workspace, rollout_id: str) -> Scores:
    record = workspace.rollouts.get(rollout_id)
    summaries = workspace.episodes.summaries(record.key, record.seeds)
    return Scores(
        seeds=[summary.seed for summary in summaries],
        returns=[summary.true_return for summary in summaries],
        successes=[bool(summary.success) for summary in summaries],
        error=record.error,
    )


def _side_title(names: set[str], role: str) -> str:
    return next(iter(names)) if len(names) == 1 else f"{len(names)} {role} levels"


def _as_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _short_paths(paths: Paths) -> list[str]:
    """As they would be typed in any folder."""
    return [short_path(existing_path(path)) for path in _as_list(paths)]
