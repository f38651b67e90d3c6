import time

import pytest

import rollscope
from rollscope.rollouts.api import can_resume
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobProgress

TINY = {"imports": ["tests.tiny_envs"]}


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_a_repeat_runs_nothing_and_more_episodes_run_only_the_rest():
    def run(episodes, seed=5000):
        job = rollscope.start_rollout("random", env="CartPole-v1", episodes=episodes, seed=seed)
        return job.wait()[0].returns, job.record().result["ran"]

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
    assert can_resume(job.record())
    resumed = job.resume()
    assert resumed.wait()[0].returns == [5] * 200
    assert resumed.record().result["ran"] < 200


@pytest.mark.parametrize(
    ("reports", "left"),
    [
        pytest.param([(0, 50), (30, 60), (32, 70), (34, 80)], 4, id="cached work and a slow start"),
        pytest.param([(0, 0), (1, 1), (11, 2), (15, 22), (19, 42)], 11.6, id="steady after a stall"),
        pytest.param([(0, 0), (26, 1)], None, id="one result"),
        pytest.param([(0, 0), (1, 1), (11, 2), (21, 40)], None, id="still speeding up"),
        pytest.param([(0, 0), (1, 1), (2, 2), (3, 3)], None, id="too far ahead"),
    ],
)
def test_time_left_waits_for_a_steady_rate(reports, left, monkeypatch):
    jobs = open_workspace().jobs
    job_id = jobs.create("test", "A job", {})
    progress = JobProgress(jobs, job_id)
    for now, done in reports:
        with monkeypatch.context() as patch:
            patch.setattr("rollscope.workspace.job_store.time.monotonic", lambda now=now: now)
            progress(done, 100, loss=now)
    assert jobs.get(job_id).seconds_left == left
    assert jobs.metrics(job_id) == {"loss": [(done, now) for now, done in reports]}
