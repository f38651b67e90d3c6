"""Composing low levels with high levels, and comparing ways to transfer a hierarchy to a new body."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from rollscope.envs.hierarchy.maze import U_MAZE
from rollscope.envs.hierarchy.parts import BODIES, TASKS
from rollscope.errors import UsageError, WorkspaceError
from rollscope.files import PathLike, existing_path, short_path
from rollscope.formats.names import printable
from rollscope.hierarchy.families import (
    Lineup,
    find_families,
    find_runs,
    group_runs,
    read_run,
    sweep_lineups,
    transfer_lineups,
)
from rollscope.hierarchy.options import OwnOptions, PairOptions, SweepOptions, TransferOptions
from rollscope.hierarchy.own.sources import LevelSource, SourceFinder
from rollscope.hierarchy.planning import SweepPlan, known_task, plan_sweep
from rollscope.hierarchy.results import Cell, Sweep
from rollscope.hierarchy.scores import (
    FORMAT_VERSION,
    Scores,
    SweepRequest,
    measure_tracking,
    skill_shares,
    subgoal_field,
)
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
Levels = LevelSource | Sequence[LevelSource]
GoalReader = str | Sequence[int] | Callable[[Any], Any]


def _read_sweep(job: JobRecord) -> Sweep:
    """Pairs that were refused have their errors from the start."""
    if job.request["format"] > FORMAT_VERSION:
        raise WorkspaceError("This sweep was made by a newer Rollscope. Upgrade Rollscope to read it.")
    request = from_json(SweepRequest, job.request)
    if stored := (job.result or {}).get("scores"):
        scores = from_json(dict[str, Scores], stored)
    else:
        scores = {rollout: _scores_so_far(open_workspace(), rollout) for rollout in request.rollouts}
    if any(one.successes for one in scores.values()):  # Some envs set the flag only when they succeed.
        scores = {name: replace(one, successes=list(map(bool, one.outcomes))) for name, one in scores.items()}
    pairs = [pair for cell in request.cells for pair in cell.pairs]
    cells = [Cell.from_plan(cell, scores, pairs) for cell in request.cells]
    return Sweep(cells=cells, episodes=request.episodes, seed=request.seed, arguments=request.arguments)


SWEEP_JOB, TRANSFER_JOB = JobKind("sweep", _read_sweep), JobKind("transfer", _read_sweep)


@with_options
def compose(
    low: Levels,
    high: Levels,
    *,
    goal_from: GoalReader | None = None,
    ideal_low: Levels | None = None,
    options: SweepOptions,
    own: OwnOptions,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Sweep:
    """Run every low level under every high level. Stored episodes are not run again.

    Args:
        low: run folders, zips in them, or folders of runs. With `[]`, each high level's own low level.
            With `env`: any checkpoints, folders of them, or functions such as `low(state, subgoal)`.
        high: likewise. Runs in one folder whose names differ only in their seed share a cell.
        goal_from: how a goal is read from the state of `env`: indices, a key, or a function.
        ideal_low: a low level for `env` that you trust, to tell which level is at fault.

    Raises:
        UsageError: for a bad argument, or if no pair at all can be run.
        MismatchError: if the levels are given the wrong way round.
    """
    job = start_sweep(
        low, high, goal_from=goal_from, ideal_low=ideal_low, options=options, own=own, compute=compute
    )
    return job.wait(progress)


@with_options
def start_sweep(
    low: Levels,
    high: Levels,
    *,
    goal_from: GoalReader | None = None,
    ideal_low: Levels | None = None,
    options: SweepOptions,
    own: OwnOptions,
    compute: ComputeOptions,
) -> Job[Sweep]:
    """As `compose`, in the background."""
    import_modules(compute.imports)
    if own.env is not None:
        ideal = ideal_low or own.ideal_low or []
        return _start_own(_as_list(low), _as_list(high), _as_list(ideal), goal_from, options, own, compute)
    if (
        own.changed()
        or goal_from is not None
        or ideal_low
        or any(map(callable, [*_as_list(low), *_as_list(high)]))
    ):
        raise UsageError(
            "Levels that were not trained here need the env that they play in. Give it with --env."
        )
    lows, highs = find_families(_as_list(low), "low"), find_families(_as_list(high), "high")
    if not highs:
        raise UsageError("No high level was given. Give a run folder, or a folder of them.")
    options = replace(options, task=options.task and known_task(options.task))
    lineups = sweep_lineups(lows, highs, options.pairing)
    levels = {"low": _short_paths(low), "high": _short_paths(high)}
    return _launch(SWEEP_JOB, None, levels, _plan(lineups, options), options, compute)


def _start_own(
    lows: list[LevelSource],
    highs: list[LevelSource],
    ideal: list[LevelSource],
    goal_from: GoalReader | None,
    options: SweepOptions,
    own: OwnOptions,
    compute: ComputeOptions,
) -> Job[Sweep]:
    from rollscope.hierarchy.own.planning import OwnRequest, plan_own_sweep

    require_writable("launch a job")
    if not (lows and highs) or options.task or options.task_options:
        raise UsageError("With --env, give both --low and --high, and no task: the env is the task.")
    finder, workspace = SourceFinder(), open_workspace()
    if callable(goal_from):
        own = replace(own, goal_from=finder.name_of(goal_from))
    elif goal_from is not None:
        own = replace(
            own, goal_from=goal_from if isinstance(goal_from, str) else ",".join(map(str, goal_from))
        )
    # A worker may be in another folder.
    low_file, high_file = (
        path if path in (None, "none") else str(existing_path(str(path)))
        for path in (own.low_statistics, own.high_statistics)
    )
    own = replace(own, low_statistics=low_file, high_statistics=high_file)
    request = OwnRequest(
        lows=finder.find(lows),
        highs=[one for group in finder.find(highs) for one in group],
        ideal=finder.find(ideal),
        options=options,
        own=own,
        functions=finder.functions,
        root=workspace.root,
    )
    # An object cannot be sent to a worker, and nor can an env that was registered beside it.
    plan = (
        plan_own_sweep(request)
        if finder.functions
        else workspace.runner.quick.submit(plan_own_sweep, request).result()
    )
    sides = {"low": lows, "high": highs, "ideal_low": ideal}
    arguments = own.changed() | {name: list(map(finder.typed, side)) for name, side in sides.items() if side}
    if callable(goal_from):
        arguments["goal_from"] = finder.typed(goal_from)
    return _launch(SWEEP_JOB, None, arguments, plan, options, compute)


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
    return _launch(
        TRANSFER_JOB, f"{options.body} on {options.task}", levels, _plan(lineups, options), options, compute
    )


def body_names() -> list[str]:
    return list(BODIES)


def task_names() -> list[str]:
    return list(TASKS)


def default_maze() -> str:
    return U_MAZE


def checkpoint_choices(paths: Iterable[str]) -> dict[str, str]:
    """By label, for a form: each folder that holds several, and each file. Levels often share a folder."""
    files = list(map(Path, paths))
    sizes = Counter(file.parent for file in files)
    labels = {folder: f"{folder.name} · all {size}" for folder, size in sizes.items() if size > 1}
    labels |= {file: f"{file.name} · {file.parent.name}" for file in files}
    counts = Counter(labels.values())
    return {
        printable(label if counts[label] == 1 else f"{label} ({short_path(path.parent)})"): str(path)
        for path, label in labels.items()
    }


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


def _plan(lineups: Sequence[Lineup], options: PairOptions) -> SweepPlan:
    require_writable("launch a job")
    return open_workspace().runner.quick.submit(plan_sweep, lineups, options).result()


def _launch(
    kind: JobKind[Sweep],
    title: str | None,
    levels: Mapping[str, Any],
    plan: SweepPlan,
    options: PairOptions,
    compute: ComputeOptions,
) -> Job[Sweep]:
    """`levels` holds the arguments that chose the lineups."""
    workspace, cells = open_workspace(), plan.cells
    if not plan.records:
        raise UsageError("\n".join(dict.fromkeys(str(Cell.from_plan(cell, {}).error) for cell in cells)))
    workspace.rollouts.save(plan.records)
    chosen = {name: getattr(options, name) for name in ("task", "task_options", "k", "diagnose")}
    chosen |= {"pairing": options.changed().get("pairing"), "imports": list(imported_modules())}
    request = SweepRequest(
        arguments={**levels, **{name: value for name, value in chosen.items() if value}},
        cells=cells,
        episodes=options.episodes,
        seed=options.seed,
        rollouts=[record.id for record in plan.records],
    )
    title = title or " × ".join(
        _side_title({getattr(cell, role) for cell in cells}, role) for role in ("low", "high")
    )
    body = partial(_run_sweep, workspace, plan, compute.workers, levels.get("tolerance"))
    return kind.start(title, asdict(request), body, cluster=compute.cluster)


def _run_sweep(
    workspace: Workspace, plan: SweepPlan, workers: int | None, tolerance: float | None, job: JobContext
) -> Json:
    counts = run_rollouts(workspace, job, plan.records, workers=workers, objects=plan.objects)
    scores = {one.id: asdict(_final_scores(workspace, job, one, tolerance)) for one in plan.records}
    return {**counts, "scores": scores}


def _final_scores(
    workspace: Workspace, job: JobContext, record: RolloutRecord, tolerance: float | None
) -> Scores:
    job.check()
    assert record.spec is not None
    scores, options = _scores_so_far(workspace, record.id), record.spec.policy.options
    handover, link = options.get("handover"), options.get("link")
    if not (handover or link) or scores.error:
        return scores
    if handover and record.spec.env.kwargs.get("ideal"):
        pool = workspace.runner.rollouts
        field = job.result_of(pool, pool.submit(subgoal_field, record.spec, record.first_seed))
        return replace(scores, field=field)
    episodes = workspace.episodes.episodes(record.key, record.seeds)
    if link and link["skills"]:
        return replace(scores, skills=skill_shares(episodes, link["skills"]))
    return replace(
        scores, tracking=measure_tracking(episodes, handover["epsilon_low"] if handover else tolerance)
    )


def _scores_so_far(workspace: Workspace, rollout_id: str) -> Scores:
    record = workspace.rollouts.get(rollout_id)
    summaries = workspace.episodes.summaries(record.key, record.seeds)
    is_flagged = any(summary.success is not None for summary in summaries)
    return Scores(
        seeds=[summary.seed for summary in summaries],
        returns=[summary.true_return for summary in summaries],
        successes=[bool(summary.success) for summary in summaries if is_flagged],
        error=record.error,
    )


def _side_title(names: set[str], role: str) -> str:
    return next(iter(names)) if len(names) == 1 else f"{len(names)} {role} levels"


def _as_list(given: Levels) -> list[Any]:
    return (
        list(given)
        if isinstance(given, Iterable) and not (isinstance(given, str) or callable(given))
        else [given]
    )


def _short_paths(paths: Levels) -> list[str]:
    """As they would be typed in any folder."""
    return [short_path(existing_path(path)) for path in _as_list(paths)]
