"""What a release stored opens whole, although the folders that it came from are gone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rollscope
from rollscope.api.boards import board_titled
from rollscope.api.rollouts import recent_jobs
from rollscope.workspace.home import open_workspace

FIXTURE = Path(__file__).with_name("workspace-1")
RECORDED = FIXTURE.with_suffix(".json")
UNFINISHED = {"env": "gather", "steps": 1200, "n_worlds": 2, "episodes_per_save": 2, "batch_size": 16}
UNFINISHED |= {"hidden_dim": 8, "warmup": 1, "n_evaluation_episodes": 1}


def results(root):
    """Everything in the index, and the episodes that it names."""
    workspace, found = open_workspace(), {}
    for job in recent_jobs("rollout"):
        for rollout in map(rollscope.find_rollout, job.request["rollouts"]):
            episodes = rollout.episodes()
            found[rollout.id] = {
                "about": [job.title, job.state, rollout.name, rollout.env, rollout.actions, rollout.seeds],
                "returns": rollout.returns,
                "sums": [round(float(np.abs(one.observations).sum(dtype=float)), 2) for one in episodes],
                "signals": sorted(episodes[0].signals),
            }
    return {
        "rollouts": found,
        "folders": list(map(str, workspace.catalog.folders())),
        "film cap": workspace.films.cap,
    }


def board(root):
    report = rollscope.write_report(board="Lab meeting", out=root / "board.html")
    page = report.path.read_text(encoding="utf-8")
    notes = [pin.note for pin in board_titled("Lab meeting").pins]
    assert not report.errors and all(note in page for note in notes)
    return {"titles": list(report.titles), "notes": notes, "has films": "AAAAIGZ0eXBpc29t" in page}


def files(root):
    demos = rollscope.open_demos(root / "demos" / "pendulum.pkl")
    audit = rollscope.audit_reward(root / "rewards" / "pendulum.reward", demos.path)
    runs = [run for folder in (root / "training").iterdir() for run in rollscope.load_training(folder)]
    return {
        "demonstrations": [len(demos), [round(float(value), 2) for value in demos.returns]],
        "predicted": audit.to_frame()["predicted"].round(2).tolist(),
        "runs": sorted([Path(run.path).name, run.state, sorted(run.curves())] for run in runs),
        "listed": sorted(
            [item.kind, item.format, item.problem] for item in rollscope.scan(root / "training")
        ),
    }


def scores(root):
    """Short episodes of each kind of policy that Rollscope trains."""
    policies = [root / "training" / name for name in ("bc", "team")]
    played = [rollscope.roll_out(one, episodes=1, max_steps=5)[0] for one in policies]
    sweep = rollscope.compose(root / "training" / "low", "demo/hierarchy/high/point-maze-high_s0", episodes=1)
    return {"returns": [round(one.returns[0], 2) for one in played], "composed": sweep.cells[0].seeds}


READINGS = {reading.__name__: reading for reading in (results, board, files, scores)}


@pytest.fixture
def stored(home):
    shutil.copytree(FIXTURE, home)
    return home


def recorded(name):
    return json.loads(RECORDED.read_text(encoding="utf-8"))[name]


def test_everything_reads_as_it_did(stored):
    for name, reading in READINGS.items():
        assert reading(stored) == recorded(name), name
    [run] = rollscope.train("maddpg", out=stored / "training" / "unfinished", **UNFINISHED)
    assert run.error is None and "Carrying on from episode" in (Path(run.path) / "logger.out").read_text()


def test_the_index_is_rebuilt_from_its_files(stored):
    (stored / "index.sqlite").unlink()
    assert results(stored) == recorded("results")
