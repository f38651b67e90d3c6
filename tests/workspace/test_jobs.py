import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import rollscope
from rollscope.api.rollouts import can_resume, recent_jobs, resume_job
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobProgress
from rollscope.workspace.rollout_job import deal_chunks

TINY = {"imports": ["tests.tiny_envs"]}


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_every_policy_gets_a_few_episodes_before_any_gets_all():
    missing = {"a": range(100), "b": range(3), "c": range(50, 60), "cached": []}
    chunks = deal_chunks(missing, workers=2)
    assert [(chunk.key, len(chunk.seeds)) for chunk in chunks[:3]] == [("a", 4), ("b", 3), ("c", 4)]
    for key, seeds in missing.items():
        assert [seed for chunk in chunks if chunk.key == key for seed in chunk.seeds] == list(seeds)


def test_a_repeat_runs_nothing_and_more_episodes_run_only_the_rest():
    def run(episodes, seed=5000):
        job = rollscope.start_rollout("random", env="CartPole-v1", episodes=episodes, seed=seed)
        return job.wait()[0].returns, job.status().result["ran"]

    twenty, ran = run(20)
    assert ran == 20
    assert run(20) == (twenty, 0)
    hundred, ran = run(100)
    assert (hundred[:20], ran) == (twenty, 80)
    assert run(10, seed=5010) == (twenty[10:], 0)


def test_a_cancelled_job_keeps_its_episodes_and_resumes():
    job = rollscope.start_rollout("noop", env="TinySlow-v0", env_kwargs={"length": 5}, episodes=200, **TINY)
    wait_for(lambda: job.results()[0].returns)
    job.cancel()
    with pytest.raises(rollscope.RollscopeError, match="cancelled"):
        job.wait()
    assert any("of 200 episodes have finished" in note for note in job.results()[0].notes)
    assert can_resume(job.status())
    resumed = resume_job(job.status())
    assert resumed.wait()[0].returns == [5] * 200
    assert resumed.status().result["ran"] < 200


def test_a_crash_fails_one_rollout_and_a_hang_can_be_cancelled():
    crash, hang = (
        rollscope.start_rollout("noop", env="TinyFaulty-v0", env_kwargs={"fault": fault}, episodes=4, **TINY)
        for fault in ("crash", "hang")
    )
    assert "worker process died" in crash.wait()[0].error
    hang.cancel()
    wait_for(lambda: not any(worker.busy for worker in open_workspace().runner.rollouts._workers))
    assert rollscope.roll_out("noop", env="TinyCount-v0", **TINY)[0].returns == [3] * 20


def test_a_killed_command_leaves_no_worker_and_its_job_reads_as_interrupted(home):
    arguments = "rollout noop --env TinySlow-v0 --episodes 100000 --import tests.tiny_envs --workers 1"
    process = subprocess.Popen([sys.executable, "-m", "rollscope", *arguments.split()])
    try:
        wait_for(lambda: [job for job in recent_jobs("rollout") if job.done])
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        os.kill(process.pid, signal.SIGKILL)
        process.wait()

    def alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert children
    wait_for(lambda: not any(map(alive, children)))
    assert recent_jobs("rollout")[0].state == "interrupted"


def test_time_left_ignores_work_that_was_already_cached(monkeypatch):
    jobs = open_workspace().jobs
    job_id = jobs.create("test", "A job", {})
    progress = JobProgress(jobs, job_id)
    for now, done in ((100.0, 50), (102.0, 60)):
        with monkeypatch.context() as patch:
            patch.setattr("rollscope.workspace.job_store.time.monotonic", lambda now=now: now)
            progress(done, 100, loss=1 / done)
    assert jobs.get(job_id).seconds_left == 8
    assert jobs.metrics(job_id) == {"loss": [(50, 1 / 50), (60, 1 / 60)]}
