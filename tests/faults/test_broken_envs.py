"""An env that goes wrong fails its own rollout, by the seed of the very episode, and nothing else."""

import time

import psutil
import pytest

import rollscope
from rollscope.errors import UsageError
from rollscope.rollout_options import (
    ComputeOptions,
    Overrides,
    RolloutOptions,
)
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.rollouts.sources import RolloutPlanner
from rollscope.specs import EnvTraits
from rollscope.user_code import import_modules
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import JobKind
from rollscope.workspace.rollout_job import _smaller_parts
from rollscope.workspace.scheduling import Chunk
from rollscope.workspace.workers.worker import MEMORY_VARIABLE, STEP_VARIABLE, Death, WorkerDiedError
from tests.faults.envs import BAD_SEED
from tests.faults.processes import OWN, wait_for

FAULTS = {
    "segfault": "crashed (SIGSEGV)",
    "exit": "crashed (exit code 3)",
    "hang": "hung",
    "leak": "too much memory",
    "raise": "ValueError: out of fuel",
    "nan reward": "nan",
    "nan observation": "nan",
}


def planned(env, episodes, seed=0, **env_kwargs):
    import_modules(OWN["imports"])
    return RolloutPlanner(
        Overrides(env=env, env_kwargs=env_kwargs), RolloutOptions(episodes=episodes, seed=seed)
    ).plan(["random"])


@pytest.fixture
def little_memory(monkeypatch):
    """Three times what a new worker needs. The session's warm ones may hold torch, so they go."""
    open_workspace().runner.rollouts.close_idle()
    open_workspace().runner.quick.close_idle()
    monkeypatch.setenv(MEMORY_VARIABLE, "0.2")


@pytest.mark.parametrize(
    ("fault", "in_order"),
    [
        *((fault, False) for fault in FAULTS),
        ("segfault", True),
        *(pytest.param(fault, True, marks=pytest.mark.slow) for fault in FAULTS if fault != "segfault"),
    ],
)
def test_only_the_broken_rollout_fails_and_names_its_seed(fault, in_order, unbroken, monkeypatch, request):
    if fault == "hang":
        monkeypatch.setenv(STEP_VARIABLE, "3")
    if fault == "leak":
        request.getfixturevalue("little_memory")
    first = 20 * list(FAULTS).index(fault)
    job = ROLLOUT_JOB.launch(
        [*planned("Broken-v0", 12, fault=fault, in_order=in_order), *planned("Dice-v0", 20, first, pause=0)],
        ComputeOptions(workers=1),
    )
    broken, healthy = job.wait()
    assert EnvTraits.of(broken.record.spec).side_by_side != in_order
    assert f"seed {BAD_SEED} " in broken.error and FAULTS[fault].lower() in broken.error.lower()
    assert broken.returns == [unbroken[seed] for seed in broken.seeds]
    assert BAD_SEED not in broken.seeds and broken.seeds[:4] == [0, 1, 2, 3]
    assert (healthy.error, healthy.returns) == (None, unbroken[first : first + 20])
    assert job.status().done == job.status().total == 32


@pytest.mark.slow
def test_a_hang_in_the_probe_of_repeatability_is_caught_as_soon(monkeypatch):
    monkeypatch.setenv(STEP_VARIABLE, "2")
    [rollout] = ROLLOUT_JOB.launch(planned("Broken-v0", 4, fault="hang", bad_seed=0)).wait()
    assert all(fact in rollout.error for fact in ("seed 0 ", "Broken-v0", "hung", "2 s"))


@pytest.mark.parametrize("in_order", [False, True])
def test_a_crash_that_does_not_repeat_costs_nothing(in_order, unbroken, tmp_path):
    flag = tmp_path / "flag"
    records = planned("Broken-v0", 12, fault="segfault once", flag=str(flag), in_order=in_order)
    [rollout] = ROLLOUT_JOB.launch(records, ComputeOptions(workers=1)).wait()
    assert flag.exists() and EnvTraits.of(rollout.record.spec).side_by_side != in_order
    assert (rollout.error, rollout.returns) == (None, unbroken[:12])


@pytest.mark.slow
def test_a_leak_spread_over_many_episodes_is_cured_by_new_workers(unbroken, little_memory):
    """Its 240 MB cannot fit in one worker."""
    [rollout] = ROLLOUT_JOB.launch(planned("Dripping-v0", 24), ComputeOptions(workers=1)).wait()
    assert (rollout.error, rollout.returns) == (None, unbroken[:24])
    assert all(worker._size() < 200e6 for worker in open_workspace().runner.rollouts._idle)


def test_a_slow_env_is_left_alone(unbroken, monkeypatch):
    # Each step is well within the limit. One step of all four episodes, one episode and the probe are not.
    monkeypatch.setenv(STEP_VARIABLE, "1")
    records = planned("Dice-v0", 4, pause=0.4, probe_pause=0.05)
    [rollout] = ROLLOUT_JOB.launch(records, ComputeOptions(workers=1)).wait()
    assert (rollout.error, rollout.returns) == (None, unbroken[:4])


def test_a_film_that_hangs_is_ended(monkeypatch, tmp_path):
    [rollout] = ROLLOUT_JOB.launch(planned("Stuck-v0", 1)).wait()
    monkeypatch.setenv(STEP_VARIABLE, "0.3")
    with pytest.raises(WorkerDiedError) as raised:
        rollout.track(0).film.future.result()
    assert raised.value.death.cause == "hang"


@pytest.mark.slow
def test_training_that_hangs_is_ended(monkeypatch, tmp_path):
    import_modules(OWN["imports"])
    monkeypatch.setenv(STEP_VARIABLE, "8")
    with pytest.raises(rollscope.RollscopeError, match="hung"):
        rollscope.train("ppo", env="Stuck-v0", steps=100, out=tmp_path)


@pytest.mark.parametrize("reports", [False, True])
def test_a_task_may_last_any_time_while_it_reports_progress(reports, monkeypatch):
    def work(progress):
        for step in range(20):
            time.sleep(0.1)
            if reports:
                progress(step, 20)

    runner, kind = open_workspace().runner, JobKind("task", lambda job: job.result)
    monkeypatch.setenv(STEP_VARIABLE, "0.25")
    job = kind.start("a task", {}, lambda job: runner.run_task(job, work)).ended()
    assert job.state == "done" if reports else "hung" in job.error


def test_cancelling_ends_a_hung_worker(tmp_path):
    flag = tmp_path / "flag"
    job = ROLLOUT_JOB.launch(planned("Broken-v0", 1, BAD_SEED, fault="hang", flag=str(flag)))
    stuck = int(wait_for(lambda: flag.exists() and flag.read_text()))
    job.cancel()
    wait_for(lambda: not psutil.pid_exists(stuck), seconds=30)
    assert (job.status().state, job.results()[0].error) == ("cancelled", None)


@pytest.mark.parametrize(
    ("seeds", "cause", "suspect", "parts"),
    [
        ([4, 5, 6, 7, 8], "crash", 7, [[7], [4, 5], [6, 8]]),
        ([4, 5, 6, 7, 8], "crash", None, [[4, 5], [6, 7, 8]]),
        ([4, 5], "memory", 0, [[4], [5]]),
        ([4, 5], "hang", None, [[4], [5]]),
        ([4, 5], "hang", 5, []),
        ([4], "crash", None, []),
    ],
)
def test_a_lost_chunk_is_narrowed_down(seeds, cause, suspect, parts):
    death = Death(cause=cause, what="", advice="", seed=suspect)
    assert [part.seeds for part in _smaller_parts(Chunk("key", seeds), death)] == parts


@pytest.mark.parametrize("text", ["soon", "0", "-1", "nan"])
def test_a_bad_limit_is_named(text, monkeypatch):
    monkeypatch.setenv(STEP_VARIABLE, text)
    with pytest.raises(UsageError, match=f"{STEP_VARIABLE} is '{text}'"):
        rollscope.roll_out("random", env="Dice-v0", **OWN)
