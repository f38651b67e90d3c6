import base64
import json
import zipfile
from pathlib import Path

import pytest

import rollscope
from rollscope.files import APP_FOLDER, DEMO_FOLDER
from rollscope.library.api import add_demo
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.workspace.jobs import recent_jobs

FILES = [path for path in DEMO_FOLDER.rglob("*") if path.is_file()]


def contents(path):
    yield path.read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())
            if "data" in archive.namelist():
                for value in json.loads(archive.read("data")).values():
                    if isinstance(value, dict) and ":serialized:" in value:
                        yield base64.b64decode(value[":serialized:"])


def test_the_demo_is_small_and_holds_no_local_path():
    assert sum(path.stat().st_size for path in FILES) < 40_000_000
    local = [f"{APP_FOLDER}/".encode(), f"{Path.home()}/".encode(), b"/site-packages/", b"/tmp/"]
    assert [path for path in FILES if any(mark in part for part in contents(path) for mark in local)] == []


def test_the_bundled_results_are_what_the_bundled_checkpoints_score():
    add_demo()
    job = next(job for job in recent_jobs(ROLLOUT_JOB, limit=10_000) if job.created < 100)
    bundled = ROLLOUT_JOB.job(job.id).results().best()
    # Another cap makes another cache key, so these really run.
    [fresh] = rollscope.roll_out(bundled.policy, episodes=3, max_steps=199)
    expected = [episode.rewards[:199].sum() for episode in bundled.episodes()[:3]]
    assert fresh.returns == pytest.approx(expected, abs=0.5)


def test_a_reward_knows_its_demonstrations_after_a_change_of_rounding(monkeypatch):
    monkeypatch.setattr("rollscope.rewards.auditing.audit.fingerprint", lambda _: "rounded otherwise")
    audit = rollscope.audit_reward("demo/rewards/pendulum-trex.reward", "demo/runs/ppo/Pendulum-v1_1")
    counts = audit.to_frame("correlations").set_index("episodes")["n"]
    assert (counts["Demonstrations"], counts["All"]) == (100, 200)
