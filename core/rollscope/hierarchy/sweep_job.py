"""The body of a sweep's job: run its rollouts, then keep the few numbers that its views need.

With those in the job's result, showing a sweep reads no episode, and the demo need not ship them all.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rollscope.hierarchy.subgoal_field import subgoal_field
from rollscope.hierarchy.tracking import measure_tracking
from rollscope.workspace.home import Workspace
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import JobContext


def run_sweep(
    workspace: Workspace, job: JobContext, records: Sequence[RolloutRecord], workers: int | None
) -> dict[str, Any]:
    counts = run_rollouts(workspace, job, records, workers=workers)
    scores = {}
    for record in records:
        job.check()
        scores[record.id] = stored_scores(workspace, record.id)
        assert record.spec is not None
        handover = record.spec.policy.options.get("handover")
        if handover is None or scores[record.id]["error"]:
            continue
        if record.spec.env.kwargs.get("ideal"):
            pool = workspace.runner.rollouts
            field = job.result_of(pool, pool.submit(subgoal_field, record.spec, record.first_seed))
            scores[record.id]["field"] = asdict(field)
        else:
            episodes = workspace.episodes.episodes(record.key, record.seeds)
            scores[record.id]["tracking"] = asdict(measure_tracking(episodes, handover["epsilon_low"]))
    return {**counts, "scores": scores}


def stored_scores(workspace: Workspace, rollout_id: str) -> dict[str, Any]:
    """Of the episodes that have finished so far."""
    record = workspace.rollouts.get(rollout_id)
    summaries = workspace.episodes.summaries(record.key, record.seeds)
    return {
        "seeds": [summary.seed for summary in summaries],
        "returns": [summary.true_return for summary in summaries],
        "successes": [bool(summary.success) for summary in summaries],
        "error": record.error,
    }
