"""Launching rollouts, and finding the ones that have run."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollscope.errors import UsageError
from rollscope.options import checked_arguments, with_options
from rollscope.policies.protocol import Policy
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.rollout_options import ComputeOptions, Overrides, RolloutOptions
from rollscope.rollouts.questions import Answer, is_question
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.rollouts.sources import PolicySource, RolloutPlanner
from rollscope.specs import Json
from rollscope.user_code import import_modules
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind, Result
from rollscope.workspace.read_only import require_writable
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import RolloutRecord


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
            title or _title(records),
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
    import_modules(compute.imports)
    planner = RolloutPlanner(overrides, options)
    records = planner.plan(policies)
    if all(record.spec is None and not is_question(record) for record in records):
        raise NothingToRunError(Rollouts(tuple(Rollout(record, ()) for record in records)))
    return ROLLOUT_JOB.launch(records, compute, objects=planner.objects)


@with_options
def roll_out(
    *policies: PolicySource,
    options: RolloutOptions,
    overrides: Overrides,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Rollouts:
    """As `start_rollout`, and wait for the results."""
    return start_rollout(*policies, options=options, overrides=overrides, compute=compute).wait(progress)


def can_resume(job: JobRecord) -> bool:
    if job.state in ("running", "done") or "rollouts" not in job.request or "watch" in job.request:
        return False
    specs = [open_workspace().rollouts.get(rollout_id).spec for rollout_id in job.request["rollouts"]]
    return not any(spec.policy.kind == "python" or spec.is_outdated for spec in specs if spec)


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
    """Newest first, leaving out those with no episode."""
    rollouts = map(_with_episodes, open_workspace().rollouts.newest(limit))
    return [found for found in rollouts if found.summaries]


def _with_episodes(record: RolloutRecord) -> Rollout:
    return Rollout(record, tuple(open_workspace().episodes.summaries(record.key, record.seeds)))


def _title(records: Sequence[RolloutRecord]) -> str:
    envs = list(dict.fromkeys(record.spec.env.id for record in records if record.spec))
    who = records[0].name if len(records) == 1 else f"{len(records)} policies"
    return f"{who} on {' and '.join(envs) if len(envs) <= 2 else f'{len(envs)} envs'}"
