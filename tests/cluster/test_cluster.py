"""The same jobs on a real scheduler and two workers that share no file with us."""

from collections import Counter
from pathlib import Path

import psutil
import pytest

import rollscope
from rollscope.errors import RollscopeError
from rollscope.files import existing_path
from rollscope.hierarchy.api import start_sweep
from rollscope.rollouts.api import ROLLOUT_JOB, can_resume
from rollscope.workspace.cluster import packing
from rollscope.workspace.cluster.pool import ClusterPool
from rollscope.workspace.home import delete_results, open_workspace
from rollscope.workspace.jobs import recent_jobs
from tests.cluster.loopback import loopback_cluster
from tests.faults.envs import BAD_SEED
from tests.faults.processes import OWN, processes_in, wait_for

pytest.importorskip("distributed")
PENDULUM = [f"demo/runs/trpo/Pendulum-v1_3/rl_model_{step}_steps.zip" for step in (4000, 8000)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with loopback_cluster(tmp_path_factory.mktemp("cluster")) as started:
        started.workers = [started.add_worker("--no-nanny") for _ in range(2)]
        yield started


def summaries_then_forget(job):
    """Returns, lengths and a hash of every action, reward and observation."""
    found = [(rollout.error, rollout.summaries) for rollout in job.wait()]
    assert job.record().result["cached"] == 0
    delete_results(open_workspace(), [job.id])
    return found


def children_of(worker):
    """The processes that run its episodes. Each leads a process group."""
    return [child for child in psutil.Process(worker.pid).children() if "LokyProcess" in str(child.cmdline())]


def test_results_are_identical_and_each_file_travels_once(cluster, monkeypatch):
    sent, content_of = Counter(), packing.content_of
    monkeypatch.setattr(packing, "content_of", lambda file: sent.update([file.path]) or content_of(file))
    options = {"episodes": 60, "mode": "sample", "max_steps": 41}
    here = summaries_then_forget(rollscope.start_rollout(*PENDULUM, **options))
    assert [(error, len(summaries)) for error, summaries in here] == [(None, 60)] * 2
    for _ in range(2):
        assert (
            summaries_then_forget(rollscope.start_rollout(*PENDULUM, cluster=cluster.address, **options))
            == here
        )
    assert len(sent) == 4 and set(sent.values()) == {1}  # Two checkpoints, and their statistics.
    assert list(cluster.folder.rglob("rl_model_vecnormalize_4000_steps.pkl"))


@pytest.mark.slow
def test_a_stress_test_is_identical(cluster):
    def cells(**where):
        vary = ["action_delay=2", "observation_noise=0.1", "m=1.5"]
        job = rollscope.start_stress(PENDULUM[0], vary=vary, episodes=3, max_steps=37, **where)
        found = [cell.rollout.summaries for cell in job.wait().cells]
        assert job.record().result["cached"] == 0 and len({tuple(one) for one in found}) == 3
        delete_results(open_workspace(), [job.id])
        return found

    assert cells(cluster=cluster.address) == cells()


def test_the_workers_really_cannot_read_our_files_and_listen_only_on_loopback(cluster):
    pool = ClusterPool(cluster.address)
    with pool.in_use(), pytest.raises(RollscopeError, match="Not on this machine"):
        pool.submit(Path.read_bytes, existing_path(PENDULUM[0])).result()
    pool.shutdown()
    sockets = [one for process in processes_in(cluster.folder) for one in process.net_connections()]
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}


def test_the_command_sends_a_module_and_a_crash_fails_only_its_rollout(cluster, command):
    broken = ("--env", "Broken-v0", "--env-kwargs", '{"fault": "segfault"}', "--import", "tests.faults.envs")
    seeds = ("--seed", BAD_SEED - 1, "--episodes", 2)
    code, output, _ = command("rollout", "noop", *broken, *seeds, "--cluster", cluster.address, "--json")
    assert code == 1 and f"seed {BAD_SEED} on Broken-v0 crashed (SIGSEGV)" in output["rollouts"][0]["error"]
    assert list(cluster.folder.rglob("tests/faults/envs.py"))
    assert all(worker.poll() is None for worker in cluster.workers)


@pytest.mark.slow
def test_demonstrations_come_back_the_same(cluster, tmp_path):
    options = {"env": "Dice-v0", "model": "random", "episodes": 30, **OWN}
    for name, address in (("here", None), ("there", cluster.address)):
        rollscope.generate_demos(path=tmp_path / name / "dice.pkl", cluster=address, **options)
    assert (tmp_path / "here" / "dice.pkl").read_bytes() == (tmp_path / "there" / "dice.pkl").read_bytes()


@pytest.mark.slow
def test_cancelling_ends_a_hung_episode_there(cluster, tmp_path):
    env = {"env": "Broken-v0", "env_kwargs": {"fault": "hang", "flag": str(flag := tmp_path / "flag")}}
    job = rollscope.start_rollout("noop", episodes=1, seed=BAD_SEED, cluster=cluster.address, **env, **OWN)
    stuck = int(wait_for(lambda: flag.exists() and flag.read_text()))
    assert stuck in [process.pid for process in processes_in(cluster.folder)]
    job.cancel()
    wait_for(lambda: not psutil.pid_exists(stuck), seconds=30)


def test_killing_a_worker_mid_job_changes_nothing(cluster):
    expected = rollscope.roll_out("random", env="Dice-v0", episodes=200, **OWN)[0].returns
    env = {"env": "Dice-v0", "env_kwargs": {"pause": 0.01}}
    job = rollscope.start_rollout("random", episodes=200, cluster=cluster.address, **env, **OWN)
    # Dask may give every chunk to one worker.
    victim = wait_for(lambda: job.status().done > 8 and next(filter(children_of, cluster.workers), None))
    orphans = children_of(victim)
    victim.kill()
    assert job.status().state == "running"
    [rollout] = job.wait()
    assert (rollout.error, rollout.returns, job.record().result["ran"]) == (None, expected, 200)
    wait_for(lambda: not set(orphans) & set(processes_in(cluster.folder)), seconds=30)


def test_a_worker_with_other_versions_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(
        "rollscope.workspace.cluster.pool.versions_for", lambda _: {"gymnasium": "0.1", "xyz": "2.0"}
    )
    with pytest.raises(RollscopeError, match=r"gymnasium 1\.\S+, no xyz.*gymnasium 0\.1"):
        rollscope.roll_out("noop", env="Dice-v0", seed=900, cluster=cluster.address, **OWN)


@pytest.mark.slow
def test_a_sweep_on_a_nannys_workers_is_identical(tmp_path):
    levels = ("demo/hierarchy/low/point-low_s0", "demo/hierarchy/high/point-waypoints-high_s0")
    with loopback_cluster(tmp_path) as cluster:
        cluster.add_worker()
        results = []
        for address in (cluster.address, None):
            job = start_sweep(*levels, episodes=3, seed=4242, diagnose=True, cluster=address)
            job.wait()
            results.append(job.record().result)
            delete_results(open_workspace(), [job.id])
    assert results[0] == results[1] and results[0]["ran"] > 0
    assert not any(score["error"] for score in results[0]["scores"].values())


@pytest.mark.slow
def test_a_job_waits_for_workers_and_outlives_its_scheduler(tmp_path, caplog):
    with loopback_cluster(tmp_path) as cluster:
        env = {"env": "Dice-v0", "env_kwargs": {"pause": 0.011}}
        job = rollscope.start_rollout("noop", episodes=300, cluster=cluster.address, **env, **OWN)
        wait_for(lambda: "has no workers yet" in caplog.text)
        cluster.add_worker("--no-nanny")
        wait_for(lambda: job.status().done)
        cluster.scheduler.kill()
        with pytest.raises(RollscopeError, match=r"scheduler .* was lost"):
            job.wait()
    assert can_resume(recent_jobs(ROLLOUT_JOB)[0])
    resumed = job.resume()
    assert len(resumed.wait()[0].returns) == 300 and resumed.record().result["cached"] > 0


@pytest.mark.slow
def test_a_worker_without_rollscope_says_so(tmp_path):
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "rollscope.py").write_text("raise ImportError('No module named rollscope')")
    with loopback_cluster(tmp_path) as cluster:
        cluster.add_worker("--no-nanny", first_on_path=tmp_path / "bare")
        with pytest.raises(RollscopeError, match="cannot import Rollscope"):
            rollscope.roll_out("noop", env="Dice-v0", seed=950, cluster=cluster.address, **OWN)
