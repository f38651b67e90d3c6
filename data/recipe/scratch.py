"""A throwaway workspace, so that a recipe neither reads nor litters the user's own."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from rollscope.episode import Episode
from rollscope.workspace.bundles import export_bundle
from rollscope.workspace.home import Workspace, close_workspaces, open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.payloads import EpisodeSummary, encode_episodes
from rollscope.workspace.rollout_records import RolloutRecord


@contextmanager
def scratch_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, ROLLSCOPE_HOME=folder):
        workspace = open_workspace()
        try:
            yield workspace
        finally:
            close_workspaces(workspace.root)


def export_with_steps(
    bundle: Path,
    jobs: Sequence[JobRecord],
    records: Iterable[RolloutRecord],
    kept: Iterable[tuple[RolloutRecord, Sequence[Episode]]],
) -> None:
    """A bundle of these jobs and their rollouts, with the steps of the `kept` episodes alone."""
    with scratch_workspace() as workspace:
        workspace.rollouts.save(records)
        for record, episodes in kept:
            assert record.spec is not None
            summaries = [EpisodeSummary.of(episode) for episode in episodes]
            workspace.episodes.add(record.key, encode_episodes(record.spec, episodes), summaries)
        for job in jobs:
            workspace.jobs.save(job)
        export_bundle(workspace, bundle, [job.id for job in jobs])
