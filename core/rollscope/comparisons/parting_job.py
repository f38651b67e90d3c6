"""The job that asks two policies about the same states, and then hands B those where they part most."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from rollscope.comparisons.parting import Partings, affordable, find_partings
from rollscope.comparisons.results import Diff
from rollscope.engine.heartbeat import watched
from rollscope.episode import Episode
from rollscope.errors import CancelledError, RollscopeError, UsageError
from rollscope.policies.protocol import Policy
from rollscope.records import from_json
from rollscope.rollout_options import ComputeOptions
from rollscope.rollouts.branches import branch_record, require_same_acting
from rollscope.specs import Json, RolloutSpec, digest
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import Job, JobKind
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.runner import JobContext

PARTING_JOB = JobKind("partings", lambda job: from_json(Partings, job.result or {}))


def stored_partings(pair: Diff, most: int) -> Partings | None:
    """What the latest job on these very episodes found."""
    asked = _question(pair, most)
    jobs = (
        job for job in PARTING_JOB.recent(500) if job.request["question"] == asked and job.state == "done"
    )
    return next(map(PARTING_JOB.read, jobs), None)


def start_partings(
    pair: Diff, most: int, compute: ComputeOptions, objects: Mapping[str, Policy]
) -> Job[Partings]:
    """What keeps the two from being asked is the result's `problem`: their scores stand without it."""
    workspace = open_workspace()
    request: dict[str, Any] = {
        "question": _question(pair, most),
        "pair": [pair.a.id, pair.b.id],
        "rollouts": [],
    }
    request["metric"] = [pair.metric.name, pair.metric.lower_is_better]

    def body(job: JobContext) -> Json:
        try:
            found, episodes = _ask(job, pair, objects)
        except CancelledError:
            raise
        except RollscopeError as error:
            return asdict(Partings(problem=str(error)))
        states = found.states[:most]
        records = [
            branch_record(pair.a.record, episodes[one.seed], one.step, pair.b.record) for one in states
        ]
        workspace.rollouts.save(records)
        workspace.jobs.update(job.id, request=request | {"rollouts": [record.id for record in records]})
        python = objects.get(pair.b.record.key)
        heirs = {record.key: python for record in records if python is not None}
        run_rollouts(workspace, job, records, workers=compute.workers, objects=heirs)
        branched = (replace(one, branch=record.id) for one, record in zip(states, records, strict=True))
        return asdict(replace(found, states=tuple(branched)))

    return PARTING_JOB.start(
        f"Where {pair.b.name} parts from {pair.a.name}", request, body, cluster=compute.cluster
    )


def _question(pair: Diff, most: int) -> str:
    return digest([pair.a.id, pair.b.id, pair.by_change, most])


def _ask(job: JobContext, pair: Diff, objects: Mapping[str, Policy]) -> tuple[Partings, dict[int, Episode]]:
    a, b = pair.a, pair.b
    if not pair.seeds_pair:
        raise UsageError(
            f"Episodes of {a.env} depend on more than their seeds, so no state can be reached again."
        )
    specs, policies = (
        [one.record.spec for one in (a, b) if one.record.spec],
        [objects.get(one.record.key) for one in (a, b)],
    )
    if any(spec.policy.kind == "python" and own is None for spec, own in zip(specs, policies, strict=True)):
        raise UsageError("A Python policy is not stored. Give `diff` the function itself.")
    first = a.episode(pair.by_change[0])
    require_same_acting(a.record, first, b.record)
    lengths = dict(zip(a.seeds, a.lengths, strict=True))
    seeds, most_steps = affordable(pair.by_change, lengths, first.observations is not None)
    episodes = {one.seed or 0: one for one in map(a.episode, seeds)}
    if any(own is not None for own in policies):
        return find_partings(specs, list(episodes.values()), most_steps, policies), episodes
    with open_workspace().runner.episode_workers(job, 1) as workers:
        future = workers.pool.submit(_find_watched, specs, list(episodes.values()), most_steps)
        return job.result_of(workers.pool, future), episodes


@watched()
def _find_watched(specs: list[RolloutSpec], episodes: list[Episode], most_steps: int) -> Partings:
    return find_partings(specs, episodes, most_steps)
