"""Launching rollouts, finding those that have run, and watching a folder."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rollscope.errors import RollscopeError, UsageError
from rollscope.files import PathLike, existing_path, short_path
from rollscope.formats.items import Item
from rollscope.formats.names import run_name
from rollscope.options import checked_arguments, with_options
from rollscope.policies.protocol import Policy
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.rollout_options import ComputeOptions, Overrides, RolloutOptions
from rollscope.rollouts.folder_watch import Watcher
from rollscope.rollouts.metrics import function_named, offered_functions
from rollscope.rollouts.options import MetricOptions, WatchOptions
from rollscope.rollouts.results import Rollout, Rollouts, WatchState
from rollscope.rollouts.sources import PolicySource, RolloutPlanner, checkpoints_of
from rollscope.specs import Json
from rollscope.user_code import import_modules
from rollscope.wording import counted, listed
from rollscope.workspace.access import require_writable
from rollscope.workspace.cluster.choice import cluster_for
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind, Result, recent_jobs
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import Answer, RolloutRecord
from rollscope.workspace.runner import JobContext
from rollscope.workspace.scheduling import FIRST_CHUNK

_PLANNED_IN_A_MOMENT = 24
_STILL_PLANNING = "planning"


class NothingToRunError(UsageError):
    """Every policy was refused before launch."""

    def __init__(self, refused: Rollouts) -> None:
        super().__init__("\n".join(dict.fromkeys(str(rollout.error) for rollout in refused)))
        self.refused = refused


class RolloutKind(JobKind[Result]):
    """A job whose request lists `rollouts`. After a cancellation, the same request runs only the rest."""

    def launch(
        self,
        records: Sequence[RolloutRecord],
        compute: ComputeOptions | None = None,
        *,
        title: str | None = None,
        request: Json | None = None,
        objects: Mapping[str, Policy] | None = None,
    ) -> Job[Result]:
        """Run rollouts that are already planned. `objects` holds the Python policies, by spec key."""
        require_writable("launch a job")
        workspace, where = open_workspace(), compute or ComputeOptions()
        workspace.rollouts.save(records)
        return self.start(
            title or title_of(records),
            {**(request or {}), "rollouts": [record.id for record in records]},
            lambda job: run_rollouts(workspace, job, records, workers=where.workers, objects=objects),
            cluster=where.cluster,
        )

    def resume(self, job: JobRecord) -> Job[Result]:
        if not can_resume(job):
            return super().resume(job)
        records = map(open_workspace().rollouts.get, job.request["rollouts"])
        retried = [record if record.spec is None else replace(record, error=None) for record in records]
        return self.launch(retried, title=job.title, request=job.request)


def rollouts_of(job: JobRecord) -> Rollouts:
    return Rollouts(tuple(map(find_rollout, job.request["rollouts"])))


ROLLOUT_JOB = RolloutKind("rollout", rollouts_of)


@with_options
def start_rollout(
    *policies: PolicySource, options: RolloutOptions, overrides: Overrides, compute: ComputeOptions
) -> Job[Rollouts]:
    """Roll policies out in the background. Episodes that are already stored are not run again.

    Args:
        policies: checkpoints, folders of them, `hf:owner/repo`, `noop`, `random`, or functions from an
            observation to an action. One that fails gets an `error`; the others go on.

    Raises:
        UsageError: for a bad argument, or if no policy at all can be run and none has a question.
    """
    records, objects = plan_rollouts(policies, options, overrides, compute)
    return ROLLOUT_JOB.launch(records, compute, objects=objects)


@with_options
def start_rollout_at_once(
    *policies: PolicySource, options: RolloutOptions, overrides: Overrides, compute: ComputeOptions
) -> Job[Rollouts]:
    """As `start_rollout`, for a page: the first of many checkpoints is scored, then the rest planned."""
    require_writable("launch a job")
    sources: list[PolicySource] = []
    for source in policies:
        sources += checkpoints_of(source) or [source]
    planner, workspace = RolloutPlanner(overrides, options), open_workspace()
    is_long = len(sources) > _PLANNED_IN_A_MOMENT and isinstance(sources[0], Item)
    if not is_long or (first := planner.plan(sources[:1]))[0].spec is None:
        return start_rollout(*policies, options=options, overrides=overrides, compute=compute)

    def body(job: JobContext) -> dict[str, int]:
        def progress(done: int, total: int, **metrics: float) -> None:
            job.progress(done, len(sources) * options.episodes)

        few = [replace(first[0], episodes=min(options.episodes, FIRST_CHUNK))]
        early = run_rollouts(workspace, replace(job, progress=progress), few, workers=1)["ran"]
        records = planner.plan(policies)
        workspace.rollouts.save(records)
        workspace.jobs.update(
            job.id, request={"rollouts": [one.id for one in records]}, title=title_of(records)
        )
        counts = run_rollouts(workspace, job, records, workers=compute.workers, objects=planner.objects)
        return {"ran": counts["ran"] + early, "cached": counts["cached"] - early}

    workspace.rollouts.save(first)
    request = {"rollouts": [first[0].id], _STILL_PLANNING: True}
    return ROLLOUT_JOB.start(f"{len(sources)} policies", request, body, cluster=compute.cluster)


def plan_rollouts(
    policies: Sequence[PolicySource], options: RolloutOptions, overrides: Overrides, compute: ComputeOptions
) -> tuple[list[RolloutRecord], dict[str, Policy]]:
    """The records, and the Python policies among them by spec key."""
    import_modules(compute.imports)
    planner = RolloutPlanner(overrides, options)
    if cluster_for(compute.cluster) is None:
        open_workspace().runner.warm_one()
    records = planner.plan(policies)
    if all(record.spec is None and not record.is_question for record in records):
        raise NothingToRunError(Rollouts(tuple(Rollout(record, ()) for record in records)))
    return records, planner.objects


@with_options
def roll_out(
    *policies: PolicySource,
    options: RolloutOptions,
    scoring: MetricOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Rollouts:
    """As `start_rollout`, and wait for the results."""
    check_metric(scoring, compute)
    results = start_rollout(*policies, options=options, overrides=overrides, compute=compute).wait(progress)
    return results.scored_by(scoring.metric, scoring.lower_is_better)


def check_metric(scoring: MetricOptions, compute: ComputeOptions) -> None:
    """Refuse a function that cannot be found before any episode is run. A name in `info` has to wait."""
    import_modules(compute.imports)
    function_named(scoring.metric)


def offered_metrics(rollouts: Rollouts) -> list[str]:
    """What a page can score these by without a replay: their own metrics, then the user's functions."""
    names = [name for name in rollouts.metric_names(replay=False) if name != "is_success"]
    return [*names, *offered_functions()]


def can_resume(job: JobRecord) -> bool:
    is_listed = "rollouts" in job.request and _STILL_PLANNING not in job.request
    if job.state in ("running", "done") or not is_listed or WatchState.of(job):
        return False
    records = map(open_workspace().rollouts.get, job.request["rollouts"])
    return not any(
        one.stopping or one.spec.policy.kind == "python" or one.spec.is_outdated
        for one in records
        if one.spec
    )


def answer_question(job: JobRecord, asked: Sequence[RolloutRecord], answer: Answer) -> Job[Rollouts]:
    """The job again, with the checkpoints that were asked about planned under this answer."""
    planned = RolloutPlanner(
        from_json(Overrides, answer.arguments), from_json(RolloutOptions, answer.arguments)
    ).plan([record.policy for record in asked])
    answered = {record.id: again for record, again in zip(asked, planned, strict=True)}
    records = map(open_workspace().rollouts.get, job.request["rollouts"])
    return ROLLOUT_JOB.launch([answered.get(record.id, record) for record in records])


def is_rollout_id(text: str) -> bool:
    """A word is a rollout's id if it looks like one and names no file."""
    return re.fullmatch("[0-9a-f]{12}", text) is not None and not os.path.lexists(text)


@checked_arguments
def find_rollout(rollout_id: str) -> Rollout:
    """A stored rollout, by the id that `rollscope rollout` prints."""
    return _with_episodes(open_workspace().rollouts.get(rollout_id))


def recent_rollouts(limit: int = 400) -> list[Rollout]:
    """Newest first, leaving out branches, those of stress tests and races, and those with no episode."""
    rollouts = map(_with_episodes, open_workspace().rollouts.newest(limit, plain=True))
    return [
        found
        for found in rollouts
        if found.summaries and not (found.record.spec and found.record.spec.branch)
    ]


def _with_episodes(record: RolloutRecord) -> Rollout:
    return Rollout(record, tuple(open_workspace().episodes.summaries(record.key, record.seeds)))


def title_of(records: Sequence[RolloutRecord]) -> str:
    """Who played, where, and whatever was not as usual: enough to tell one launch from the next."""
    runs = list(dict.fromkeys(record.name.partition(" · ")[0] for record in records))
    who = records[0].name if len(records) == 1 else listed(runs, 2)
    count = f" ({len(records)} policies)" if len(records) > min(len(runs), 2) else ""
    specs = [record.spec for record in records if record.spec]
    envs = list(dict.fromkeys(spec.env.id for spec in specs))
    where = f" on {' and '.join(envs) if len(envs) <= 2 else f'{len(envs)} envs'}" if envs else ""
    first, epsilon = records[0], specs[0].epsilon if specs else 0
    unusual = {
        counted(first.episodes, "episode"): first.episodes != RolloutOptions.episodes,
        f"from seed {first.first_seed}": first.first_seed,
        f"ε = {epsilon:g}": epsilon,
        **{f"{name}={value}": True for name, value in first.overrides.env_kwargs.items()},
    }
    return ", ".join([who + count + where, *(text for text, is_so in unusual.items() if is_so)])


class _WatchKind(JobKind[Rollouts]):
    def milestone(self, job: JobRecord) -> object:
        state = WatchState.of(job)
        return None if state and state.evaluating else job.request["rollouts"] or None

    def check_ending(self, job: JobRecord) -> None:
        """Being cancelled is its normal end."""
        if job.state == "failed":
            raise RollscopeError(job.error)


# Under the rollouts' name, so that their page lists it.
WATCH_JOB = _WatchKind(ROLLOUT_JOB.name, rollouts_of)


@with_options
def watch_folder(
    folder: PathLike,
    *,
    until: WatchOptions,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
) -> Job[Rollouts]:
    """Evaluate the folder's checkpoints in the background: those there now, then each as it is written.

    A file that is still being written waits. The job goes on until `cancel()`, or until this process ends.

    Raises:
        UsageError: for a bad argument, or if the folder does not exist. It may be empty.
    """
    require_writable("watch a folder")
    path = existing_path(folder)
    if not path.is_dir():
        raise UsageError(f"{short_path(path)} is not a folder. Give the one that training saves into.")
    import_modules(compute.imports)
    planner = RolloutPlanner(overrides, options)
    if overrides.env is not None:
        planner.plan(["noop"])  # An env that cannot be made is refused now, not at the first checkpoint.
    watcher = Watcher(path, planner, until.stop_after_idle, compute.workers)
    title = f"Watching {run_name(short_path(path))}"
    return WATCH_JOB.start(title, watcher.request(), watcher.run, cluster=compute.cluster)


def running_watch(folder: Path) -> Job[Rollouts] | None:
    for job in recent_jobs(ROLLOUT_JOB):
        if job.state == "running" and (state := WatchState.of(job)) and state.folder == short_path(folder):
            return WATCH_JOB.job(job.id)
    return None
