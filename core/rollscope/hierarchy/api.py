"""Composing low levels with high levels, and comparing ways to transfer a hierarchy to a new body."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from rollscope.errors import UsageError, WorkspaceError
from rollscope.files import PathLike, existing_path, short_path
from rollscope.forwarding import options_of
from rollscope.hierarchy.families import find_families, find_runs, group_runs
from rollscope.hierarchy.lineups import Lineup, Pairing, sweep_lineups, transfer_lineups
from rollscope.hierarchy.pair_plan import PairChoices, known_task
from rollscope.hierarchy.pairs import Pair, Scores
from rollscope.hierarchy.results import Cell, Sweep
from rollscope.hierarchy.sweep_job import run_sweep, stored_scores
from rollscope.hierarchy.sweep_plan import plan_sweep
from rollscope.hierarchy.tracking import Tracking
from rollscope.options import check_whole_number
from rollscope.progress import Progress
from rollscope.rollout_options import ComputeOptions, RolloutOptions
from rollscope.specs import Json
from rollscope.user_code import import_modules, imported_modules
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind
from rollscope.workspace.read_only import require_writable

_FORMAT_VERSION = 1

Paths = PathLike | Sequence[PathLike]


def _read_sweep(job: JobRecord) -> Sweep:
    """Pairs that were refused have their errors from the start."""
    request = job.request
    if request["format"] > _FORMAT_VERSION:
        raise WorkspaceError("This sweep was made by a newer Rollscope. Upgrade Rollscope to read it.")
    scores = (job.result or {}).get("scores") or {
        rollout: stored_scores(open_workspace(), rollout) for rollout in request["rollouts"]
    }
    cells = [_cell(entry, scores) for entry in request["cells"]]
    return Sweep(
        cells=cells, episodes=request["episodes"], seed=request["seed"], _arguments=request["arguments"]
    )


SWEEP_JOB, TRANSFER_JOB = JobKind("sweep", _read_sweep), JobKind("transfer", _read_sweep)


def start_sweep(
    low: Paths,
    high: Paths,
    *,
    task: str | None = None,
    task_options: Mapping[str, Any] | None = None,
    k: int | None = None,
    pairing: Pairing = "seed",
    episodes: int = 20,
    seed: int = 0,
    diagnose: bool = False,
    imports: Sequence[str] = (),
    workers: int | None = None,
    cluster: str | None = None,
) -> Job[Sweep]:
    """Run every low level under every high level, in the background. Stored episodes are not run again.

    Args:
        low: run folders, zips in them, or folders of runs. With `[]`, each high level's own low level.
        high: likewise. Runs in one folder whose names differ only in their seed share a cell.
        task: in place of each high level's own.
        task_options: for the task, such as `{"layout": "G./#./S."}` for the maze.
        k: body steps for each subgoal. By default the low level's, else the high level's.
        pairing: within a cell, pair runs by training `seed`, or `all` against all.
        diagnose: also run each high level over an ideal low level, to tell which level is at fault.
        imports: your modules that register bodies and tasks.

    Raises:
        UsageError: for a bad argument, or if no pair at all can be run.
        MismatchError: if the levels are given the wrong way round.
    """
    import_modules(imports)
    lows, highs = find_families(_as_list(low), "low"), find_families(_as_list(high), "high")
    if not highs:
        raise UsageError("No high level was given. Give a run folder, or a folder of them.")
    lineups = sweep_lineups(lows, highs, pairing)
    names = [list(dict.fromkeys(getattr(lineup, side) for lineup in lineups)) for side in ("low", "high")]
    title = " × ".join(
        found[0] if len(found) == 1 else f"{len(found)} {side} levels"
        for found, side in zip(names, ("low", "high"), strict=True)
    )
    options = RolloutOptions(episodes=episodes, seed=seed)
    named = {"low": _typed(low), "high": _typed(high)} | ({} if pairing == "seed" else {"pairing": pairing})
    choices = _choices(task, task_options, k)
    return _launch(SWEEP_JOB, title, named, lineups, choices, options, diagnose, workers, cluster)


@options_of(start_sweep)
def compose(low: Paths, high: Paths, *, progress: Progress | None = None, **options: Any) -> Sweep:
    """Compose levels and wait for the results."""
    return start_sweep(low, high, **options).wait(progress)


def start_transfer_comparison(
    folders: Paths,
    *,
    body: str,
    task: str = "waypoints",
    task_options: Mapping[str, Any] | None = None,
    k: int | None = None,
    episodes: int = 20,
    seed: int = 0,
    diagnose: bool = False,
    imports: Sequence[str] = (),
    workers: int | None = None,
    cluster: str | None = None,
) -> Job[Sweep]:
    """Score zero-shot transfer, each repair and training from scratch, all on the same episodes.

    It takes whichever of these the runs in `folders` provide for this body and task.
    """
    import_modules(imports)
    choices = _choices(task, task_options, k)
    runs = [run for folder in _as_list(folders) for run in find_runs(existing_path(folder))]
    lineups = transfer_lineups(group_runs(runs), body, str(choices.task))
    options = RolloutOptions(episodes=episodes, seed=seed)
    title, named = f"{body} on {choices.task}", {"folders": _typed(folders), "body": body}
    return _launch(TRANSFER_JOB, title, named, lineups, choices, options, diagnose, workers, cluster)


@options_of(start_transfer_comparison)
def compare_transfer(folders: Paths, *, progress: Progress | None = None, **options: Any) -> Sweep:
    """Compare the ways to put a new `body` on a `task`, and wait for the results.

    It scores zero-shot transfer, each repair and training from scratch, as far as the runs in `folders`
    provide them. The other options are those of `compose`.
    """
    return start_transfer_comparison(folders, **options).wait(progress)


def _launch(
    kind: JobKind[Sweep],
    title: str,
    named: Json,
    lineups: Sequence[Lineup],
    choices: PairChoices,
    options: RolloutOptions,
    diagnose: bool,
    workers: int | None,
    cluster: str | None,
) -> Job[Sweep]:
    """`named` holds the arguments that chose the levels."""
    require_writable("launch a job")
    ComputeOptions(workers=workers)
    workspace = open_workspace()
    cells, records = workspace.runner.quick.submit(plan_sweep, lineups, choices, options, diagnose).result()
    if not records:
        raise UsageError("\n".join(dict.fromkeys(str(_cell(cell, {}).error) for cell in cells)))
    workspace.rollouts.save(records)
    chosen = {**vars(choices), "diagnose": diagnose, "imports": list(imported_modules())}
    request = {
        "format": _FORMAT_VERSION,
        "arguments": {**named, **{name: value for name, value in chosen.items() if value}},
        "cells": cells,
        "episodes": int(options.episodes),
        "seed": int(options.seed),
        "rollouts": [record.id for record in records],
    }
    return kind.start(
        title, request, lambda job: run_sweep(workspace, job, records, workers), cluster=cluster
    )


def _choices(task: str | None, task_options: Mapping[str, Any] | None, k: int | None) -> PairChoices:
    if k is not None:
        check_whole_number("k, the number of steps for each subgoal,", k, 1, 10**6)
    try:
        options = json.loads(json.dumps(dict(task_options or {})))
    except (TypeError, ValueError) as error:
        raise UsageError(f"The task's options must be a mapping of JSON values ({error}).") from error
    return PairChoices(task=task and known_task(task), task_options=options, k=k and int(k))


def _as_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _typed(paths: Paths) -> list[str]:
    """As they would be typed in any folder."""
    return [short_path(existing_path(path)) for path in _as_list(paths)]


def _cell(entry: Json, scores: Json) -> Cell:
    pairs = [_pair(pair, scores) for pair in entry["pairs"]]
    names = {key: entry[key] for key in ("low", "high", "task", "label")}
    return Cell(**names, pairs=pairs, _lineup_error=entry["error"])


def _pair(planned: Json, scores: Json) -> Pair:
    real, ideal = (scores.get(str(planned.get(name)), {}) for name in ("rollout", "ideal"))
    return Pair(
        **{name: planned[name] for name in ("low", "high", "low_seed", "high_seed")},
        body=planned.get("body"),
        rollout=planned.get("rollout"),
        notes=planned.get("notes", ()),
        error=planned.get("error") or real.get("error"),
        _high_body=planned.get("high_body"),
        _ideal=planned.get("ideal"),
        _settings=planned.get("settings", ()),
        _scores=_scores(real),
        _ideal_scores=_scores(ideal),
        _tracking=Tracking(**real["tracking"]) if "tracking" in real else None,
        _subgoal_field=ideal.get("field"),
    )


def _scores(stored: Json) -> Scores:
    return Scores(**{name: stored.get(name, ()) for name in ("seeds", "returns", "successes")})
