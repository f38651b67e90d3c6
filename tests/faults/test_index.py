"""The index is damaged, deleted, or from a newer version."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import rollscope
from rollscope.errors import UsageError, WorkspaceError
from rollscope.workspace.home import Workspace, delete_results, open_workspace
from rollscope.workspace.payloads import EpisodeSummary, encode_episodes
from tests.faults.processes import OWN


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A workspace with a little of everything, some of it changed or removed since it was first saved."""
    rollout = rollscope.roll_out("random", env="Dice-v0", episodes=300, **OWN)[0]
    record, episodes = rollout.record, rollout.episodes()
    workspace = Workspace(tmp_path_factory.mktemp("original"))
    for part in (episodes[:100], episodes[100:200], episodes[200:]):
        workspace.episodes.add(
            record.key, encode_episodes(record.spec, part), list(map(EpisodeSummary.of, part))
        )
    records = [replace(record, name=f"First {count}", episodes=count) for count in (300, 100, 20, 50)]
    workspace.rollouts.save(records)
    workspace.rollouts.set_error(records[2].id, "It broke.")
    for state, own in zip(("done", "cancelled", "failed"), records, strict=False):
        job_id = workspace.jobs.create("rollout", state, {"rollouts": [own.id, records[3].id]})
        workspace.jobs.set_progress(job_id, 3, 4, None)
        workspace.jobs.add_metrics(job_id, 3, {"loss": 0.5})
        workspace.jobs.finish(job_id, state, result={"ran": 3})
    for folder in ("/runs/a", os.fsdecode(b"/runs/\xff"), "/runs/gone"):
        workspace.catalog.add_folder(Path(folder))
    workspace.catalog.remove_folder(Path("/runs/gone"))
    for value in ("old", {"new": [1]}):
        workspace.settings.set("choice", value)
    workspace.episodes._database.query("PRAGMA wal_checkpoint(TRUNCATE)")
    return workspace


@pytest.fixture
def copy(original, tmp_path):
    # Closing a file drops this process's SQLite locks on it, which is harmless while nobody writes.
    return shutil.copytree(original.root, tmp_path / "copy", ignore=shutil.ignore_patterns("*-wal", "*-shm"))


def contents(workspace):
    records, jobs = workspace.rollouts.newest(99), workspace.jobs.newest()
    return {
        "rollouts": records,
        "episodes": [workspace.episodes.summaries(record.key, record.seeds) for record in records],
        "jobs": [(job, workspace.jobs.metrics(job.id)) for job in jobs],
        "folders": workspace.catalog.folders(),
        "choice": workspace.settings.get("choice"),
    }


DAMAGE = {
    "deleted": None,
    "emptied": lambda content: b"",
    "not a database": lambda content: b"\x01" * len(content),
    "cut in half": lambda content: content[: len(content) // 2],
    "last pages zeroed": lambda content: content[:-8192] + bytes(8192),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_everything_is_rebuilt_from_the_files(damage, original, copy, caplog):
    index = copy / "index.sqlite"
    index.unlink() if damage == "deleted" else index.write_bytes(DAMAGE[damage](index.read_bytes()))
    found = contents(Workspace(copy))
    assert found == contents(original)
    assert [len(found[part]) for part in ("rollouts", "jobs", "folders")] == [4, 3, 2]
    assert [len(own) for own in found["episodes"]] == [300, 100, 20, 50]
    assert caplog.text.count("has been rebuilt") == 1


def test_two_open_workspaces_both_move_to_the_new_index(original, copy):
    first, second = Workspace(copy), Workspace(copy)
    first.settings.set("before", 1)
    (copy / "index.sqlite").unlink()
    second.settings.set("after", 2)
    assert (first.settings.get("before"), first.settings.get("after")) == (1, 2)
    assert contents(first) == contents(second) == contents(original)


def test_damaged_files_are_named_and_the_rest_is_rebuilt(copy, caplog):
    broken = [min(copy.glob("episodes/*/*.npz")), min(copy.glob("records/jobs/*.json"))]
    for path in broken:
        path.write_bytes(path.read_bytes()[:50])
    (copy / "index.sqlite").unlink()
    found = contents(Workspace(copy))
    assert (len(found["episodes"][0]), len(found["jobs"])) == (200, 2)
    assert all(path.name in caplog.text for path in broken)


@pytest.mark.parametrize("where", ["index", "records"])
def test_a_newer_workspace_is_refused_and_left_as_it_is(where, copy, command, monkeypatch):
    if where == "index":
        with closing(sqlite3.connect(copy / "index.sqlite")) as connection:
            connection.execute("PRAGMA user_version = 99")
    else:
        (copy / "index.sqlite").unlink()
        record = min(copy.glob("records/jobs/*.json"))
        record.write_text(json.dumps({"format": 99, "unknown": "layout"}))
    before = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
    monkeypatch.setenv("ROLLSCOPE_HOME", str(copy))
    code, _, said = command("rollout", "random", "--env", "CartPole-v1")
    assert code == 2 and "newer Rollscope (format 99" in said and "Upgrade" in said
    assert {path: path.read_bytes() for path in before} == before
    with pytest.raises(WorkspaceError):
        open_workspace()


def test_deleted_results_stay_deleted_and_shared_ones_stay(copy):
    workspace = Workspace(copy)
    jobs = {job.title: job.id for job in workspace.jobs.newest()}
    delete_results(workspace, [jobs["done"]])
    (copy / "index.sqlite").unlink()
    found = contents(workspace)
    assert [len(own) for own in found["episodes"]] == [100, 20, 50]
    assert len(list(copy.glob("episodes/*/*.npz"))) == 1

    running = workspace.jobs.create("rollout", "Busy", {})
    with pytest.raises(UsageError, match=r"'Busy'.*running"):
        delete_results(workspace, [running])
    delete_results(workspace, list(jobs.values()))
    assert not workspace.rollouts.newest(99) and not [*copy.glob("episodes/*"), *copy.glob("curves/*")]
