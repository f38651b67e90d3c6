"""Composing low levels with high levels, and comparing ways to transfer a hierarchy to a new body."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rollscope.api.sweep_results import Cell, Pair, Scores, Sweep
from rollscope.errors import UsageError, WorkspaceError
from rollscope.files import PathLike, existing_path
from rollscope.hierarchy.families import find_families, find_runs, group_runs
from rollscope.hierarchy.lineups import Lineup, Pairing, sweep_lineups, transfer_lineups
from rollscope.hierarchy.pair_plan import PairChoices, known_task
from rollscope.hierarchy.tracking import Tracking
from rollscope.progress import Progress, no_progress
from rollscope.specs import Json
from rollscope.user_code import import_modules
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobStatus
from rollscope.workspace.planning import RolloutOptions, check_whole_number
from rollscope.workspace.sweep_job import run_sweep, stored_scores
from rollscope.workspace.sweep_plan import plan_sweep

SWEEP_JOB, TRANSFER_JOB = "sweep", "transfer"
_FORMAT_VERSION = 1

Paths = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class SweepJob:
    """A sweep running in the background. The dashboard shows the same job."""

    id: str

    def status(self) -> JobStatus:
        return open_workspace().jobs.get(self.id)

    def cancel(self) -> None:
        open_workspace().jobs.cancel(self.id)

    def results(self) -> Sweep:
        """What has finished so far. Pairs that were refused have their errors from the start."""
        job, workspace = self.status(), open_workspace()
        if job.request["format"] > _FORMAT_VERSION:
            raise WorkspaceError("This sweep was made by a newer Rollscope. Upgrade Rollscope to read it.")
        scores = (job.result or {}).get("scores") or {
            rollout: stored_scores(workspace, rollout) for rollout in job.request["rollouts"]
        }
        cells = [_cell(entry, scores) for entry in job.request["cells"]]
        return Sweep(cells=cells, episodes=job.request["episodes"], seed=job.request["seed"])

    def wait(self, progress: Progress = no_progress) -> Sweep:
        open_workspace().runner.result(self.id, progress)
        return self.results()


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
) -> SweepJob:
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
    return _launch(SWEEP_JOB, title, lineups, _choices(task, task_options, k), options, diagnose, workers)


def compose(low: Paths, high: Paths, *, progress: Progress = no_progress, **options: Any) -> Sweep:
    """Compose levels and wait for the results. The options are those of `start_sweep`."""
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
) -> SweepJob:
    """Score zero-shot transfer, each repair and training from scratch, all on the same episodes.

    It takes whichever of these the runs in `folders` provide for this body and task.
    """
    import_modules(imports)
    choices = _choices(task, task_options, k)
    runs = [run for folder in _as_list(folders) for run in find_runs(existing_path(folder))]
    lineups = transfer_lineups(group_runs(runs), body, str(choices.task))
    options = RolloutOptions(episodes=episodes, seed=seed)
    return _launch(TRANSFER_JOB, f"{body} on {choices.task}", lineups, choices, options, diagnose, workers)


def _launch(
    kind: str,
    title: str,
    lineups: Sequence[Lineup],
    choices: PairChoices,
    options: RolloutOptions,
    diagnose: bool,
    workers: int | None,
) -> SweepJob:
    if workers is not None:
        check_whole_number("The number of workers", workers, 1, 256)
    workspace = open_workspace()
    cells, records = workspace.runner.quick.submit(plan_sweep, lineups, choices, options, diagnose).result()
    if not records:
        raise UsageError("\n".join(dict.fromkeys(str(_cell(cell, {}).error) for cell in cells)))
    workspace.rollouts.save(records)
    request = {
        "format": _FORMAT_VERSION,
        "cells": cells,
        "episodes": int(options.episodes),
        "seed": int(options.seed),
        "rollouts": [record.id for record in records],
    }
    return SweepJob(
        workspace.runner.start(kind, title, request, lambda job: run_sweep(workspace, job, records, workers))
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


def _cell(entry: Json, scores: Json) -> Cell:
    pairs = [_scored(Pair(**pair), scores) for pair in entry["pairs"]]
    names = {key: entry[key] for key in ("low", "high", "task", "label")}
    return Cell(**names, pairs=pairs, lineup_error=entry["error"])


def _scored(pair: Pair, scores: Json) -> Pair:
    real, ideal = (scores.get(str(rollout), {}) for rollout in (pair.rollout, pair.ideal))
    return replace(
        pair,
        error=pair.error or real.get("error"),
        scores=_scores(real),
        ideal_scores=_scores(ideal),
        tracking=Tracking(**real["tracking"]) if "tracking" in real else None,
        subgoal_field=ideal.get("field"),
    )


def _scores(stored: Json) -> Scores:
    return Scores(**{name: stored.get(name, ()) for name in ("seeds", "returns", "successes")})
