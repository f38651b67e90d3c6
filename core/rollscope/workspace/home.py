"""The workspace: the one folder where Rollscope keeps what it makes."""

import threading
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from rollscope.episode import Episode
from rollscope.errors import UsageError
from rollscope.files import workspace_root
from rollscope.specs import EnvSpec
from rollscope.workspace.access import require_writable
from rollscope.workspace.catalog import Catalog
from rollscope.workspace.database import Database, Settings
from rollscope.workspace.episode_store import EpisodeStore
from rollscope.workspace.films import FilmCache, PendingFilm
from rollscope.workspace.job_store import JobStore
from rollscope.workspace.rollout_records import RolloutRecord, RolloutRecords
from rollscope.workspace.runner import Runner


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        index = root / "index.sqlite"
        database = Database(index)
        self.settings = Settings(database)
        self.catalog = Catalog(database)
        self.episodes = EpisodeStore(database, root / "episodes")
        self.rollouts = RolloutRecords(database)
        self.jobs = JobStore(database)
        self.runner = Runner(self.jobs, index)
        self.films = FilmCache(root / "films", self.runner.quick, self.settings)

    def film_of(self, record: RolloutRecord, episode: Episode, name: str, env: EnvSpec) -> PendingFilm:
        """The film of one of the record's episodes. `env` is the record's, perhaps with another camera."""
        if episode.checksums is None or episode.film is not None:
            return self.films.of_episode(name, env, episode)
        assert episode.seed is not None
        earlier = self.episodes.episodes(record.key, range(record.first_seed, episode.seed))
        # Only what moves the env along has to travel to the worker.
        moves = [Episode(seed=one.seed, actions=one.actions, rewards=one.rewards) for one in earlier]
        return self.films.of_episode(name, env, episode, moves)


_open: dict[Path, Workspace] = {}
_lock = threading.Lock()


def open_workspace(root: Path | None = None) -> Workspace:
    """The process's one handle on a workspace, by default the one that `ROLLSCOPE_HOME` names.

    A warm worker may predate a change to that variable, so code that runs there is given the root.
    """
    root = root or workspace_root()
    with _lock:
        if root not in _open:
            _open[root] = Workspace(root)
        return _open[root]


def close_workspaces(*roots: Path) -> None:
    """Stop the jobs and workers of these workspaces, or of all that this process has open."""
    with _lock:
        for root in roots or list(_open):
            if root in _open:
                _open.pop(root).runner.stop()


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
