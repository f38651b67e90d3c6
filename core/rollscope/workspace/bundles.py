"""Finished jobs as a folder of plain files: how the demo ships with results already computed."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from rollscope.errors import WorkspaceError
from rollscope.files import DEMO_FOLDER, atomic_write, file_sha256
from rollscope.workspace.home import Workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.payloads import EpisodeSummary, encode_episodes
from rollscope.workspace.rollout_records import RolloutRecord

FORMAT_VERSION = 2
_INDEX = "bundle.json"
_DEMO_AS_JSON = json.dumps(str(DEMO_FOLDER))[1:-1]
_DEMO_MARK = "{demo}"


def export_bundle(
    workspace: Workspace, folder: Path, job_ids: Sequence[str], rollout_ids: Sequence[str] = ()
) -> None:
    """Write the jobs, the rollouts in their `request["rollouts"]`, and any others, with their episodes.

    Jobs are adopted in the order given: the last counts as the newest, so pages open on it.
    """
    jobs = [workspace.jobs.get(job_id) for job_id in job_ids]
    named = [rollout_id for job in jobs for rollout_id in job.request.get("rollouts", ())]
    records = [workspace.rollouts.get(rollout_id) for rollout_id in dict.fromkeys([*named, *rollout_ids])]
    shutil.rmtree(folder, ignore_errors=True)
    summaries = {}
    for record in records:
        if record.spec is not None:
            episodes = workspace.episodes.episodes(record.key, record.seeds)
            summaries[record.id] = [asdict(EpisodeSummary.of(episode)) for episode in episodes]
            with atomic_write(folder / f"{record.id}.npz") as temporary:
                temporary.write_bytes(encode_episodes(record.spec, episodes, compress=True))
    content = {
        "format": FORMAT_VERSION,
        # See `JobRecord.from_demo`.
        "jobs": [asdict(replace(job, created=order, finished=order)) for order, job in enumerate(jobs)],
        "rollouts": [record.to_json() for record in records],
        "episodes": summaries,
    }
    with atomic_write(folder / _INDEX) as temporary:
        text = json.dumps(content, separators=(",", ":")).replace(_DEMO_AS_JSON, _DEMO_MARK)
        temporary.write_text(text + "\n", encoding="utf-8")


def adopt_demo(workspace: Workspace) -> None:
    """Bring the demo's results into the workspace, unless they are there already."""
    indexes = sorted((DEMO_FOLDER / "results").glob(f"*/{_INDEX}"))
    edition = [str(DEMO_FOLDER), *map(file_sha256, indexes)]
    if workspace.settings.get("demo") != edition:
        # Those of an earlier edition would stand beside these, and a page might open on them.
        workspace.jobs.delete([job.id for job in workspace.jobs.newest(limit=-1) if job.from_demo])
        for index in indexes:
            adopt_bundle(workspace, index.parent)
        workspace.settings.set("demo", edition)


def adopt_bundle(workspace: Workspace, folder: Path) -> None:
    content = json.loads((folder / _INDEX).read_text(encoding="utf-8").replace(_DEMO_MARK, _DEMO_AS_JSON))
    if content["format"] > FORMAT_VERSION:
        raise WorkspaceError(f"{folder} was written by a newer Rollscope. Upgrade Rollscope to read it.")
    records = [RolloutRecord.from_json(entry) for entry in content["rollouts"]]
    for record in records:
        summaries = [EpisodeSummary(**entry) for entry in content["episodes"].get(record.id, ())]
        stored = workspace.episodes.summaries(record.key, record.seeds)
        if len(stored) < len(summaries) or _with_info(stored) < _with_info(summaries):
            workspace.episodes.add(record.key, (folder / f"{record.id}.npz").read_bytes(), summaries)
    workspace.rollouts.save(records, created=0)
    for entry in content["jobs"]:
        workspace.jobs.save(JobRecord(**entry))


def _with_info(summaries: Sequence[EpisodeSummary]) -> int:
    return sum(summary.info is not None for summary in summaries)
