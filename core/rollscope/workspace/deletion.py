"""Deleting results, without taking away what other results still use."""

from collections import defaultdict
from collections.abc import Collection

from rollscope.errors import UsageError
from rollscope.workspace.home import Workspace
from rollscope.workspace.read_only import require_writable


def delete_results(workspace: Workspace, job_ids: Collection[str], rollout_ids: Collection[str] = ()) -> None:
    """Delete the jobs; their rollouts and these others, unless another job shows them; then the episodes
    that no remaining rollout includes. Files that a job wrote, such as a fitted reward, stay."""
    require_writable("delete results")
    deleted, kept, jobs = set(rollout_ids), set[str](), workspace.jobs.newest(limit=-1)
    for job in jobs:
        if job.id in job_ids and job.state == "running":
            raise UsageError(f"'{job.title}' is still running. Cancel it first, then delete it.")
        (deleted if job.id in job_ids else kept).update(job.request.get("rollouts", ()))
    deleted -= kept

    records = workspace.rollouts.newest(limit=-1)
    still_used = defaultdict(list)
    for record in records:
        if record.id not in deleted:
            still_used[record.key].append(record.seeds)
    # In this order, a kill half-way leaves nothing that names what is gone.
    workspace.jobs.delete(job_ids)
    workspace.rollouts.delete(deleted)
    for key in {record.key for record in records if record.id in deleted and record.spec is not None}:
        workspace.episodes.delete(key, keep=still_used[key])
