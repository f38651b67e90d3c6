"""A full disk, payloads cut short, checkpoints that change, and modules that change."""

import shutil
from dataclasses import replace

import psutil
import pytest

import rollscope
from rollscope.files import DEMO_FOLDER
from rollscope.rollout_options import (
    Overrides,
    RolloutOptions,
)
from rollscope.rollouts.api import ROLLOUT_JOB, can_resume
from rollscope.rollouts.sources import RolloutPlanner
from rollscope.user_code import import_modules
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import recent_jobs
from tests.faults.processes import (
    OWN,
    output_of,
    rollout_command,
    running,
    seeds_on_disk,
    stored_returns,
    wait_for,
)

RUN = DEMO_FOLDER / "runs" / "ppo" / "CartPole-v1_1"


def test_a_full_disk_stops_the_job_with_a_reason_and_loses_nothing(unbroken, home, tmp_path):
    command = rollout_command("Dice-v0", 200, pause=0.006)
    with running(tmp_path / "cwd", *command) as process:
        before = wait_for(stored_returns)
        # From now on the kernel refuses its every write to a file: payloads, records and the index.
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        _, said = process.communicate(timeout=120)
    assert process.returncode == 2
    assert str(home) in said and "space" in said and "Traceback" not in said
    assert before.items() <= stored_returns().items()
    assert can_resume(recent_jobs(ROLLOUT_JOB)[0])
    assert not list(home.rglob("*.partial.*"))
    with running(tmp_path / "cwd", *command) as process:
        assert output_of(process)["rollouts"][0]["returns"] == unbroken[:200]
    assert seeds_on_disk(home) == list(range(200))


@pytest.mark.parametrize("damage", ["cut", "emptied", "deleted", "unindexed"])
def test_a_launch_remakes_only_what_a_payload_lost(damage, unbroken):
    def launch():
        job = rollscope.start_rollout("random", env="Dice-v0", env_kwargs={"pause": pause}, **OWN)
        return job.wait()[0], job.record().result["ran"]

    pause = 1e-9 * len(damage) + 1e-12 * ord(damage[0])  # Each case has a key of its own.
    workspace, (rollout, _) = open_workspace(), launch()
    key, index = rollout.record.key, workspace.episodes._database
    [(name,)] = index.query("SELECT payload FROM episodes WHERE key = ? AND seed = 0", key)
    held = len(index.query("SELECT 1 FROM episodes WHERE payload = ?", name))
    payload = workspace.root / "episodes" / name
    if damage == "unindexed":  # As a kill between the two writes leaves it.
        index.query("DELETE FROM episodes WHERE payload = ?", name)
    elif damage == "deleted":
        payload.unlink()
    else:
        payload.write_bytes(payload.read_bytes()[:-30] if damage == "cut" else b"")

    again, ran = launch()
    assert 0 < held < 20 and ran == (0 if damage == "unindexed" else held)
    assert [episode.true_return for episode in again.episodes()] == again.returns == unbroken[:20]
    assert payload.exists() == (damage == "unindexed")


@pytest.fixture
def checkpoints(tmp_path):
    return [shutil.copy(RUN / f"rl_model_{step}_steps.zip", tmp_path) for step in (3000, 6000, 9000)]


def test_a_checkpoint_that_changed_since_the_scan_is_read_afresh(checkpoints, tmp_path):
    replaced, deleted, kept = (rollscope.scan(path)[0] for path in checkpoints)
    old = rollscope.roll_out(replaced, env="CartPole-v1", episodes=3)[0].returns
    shutil.copy(kept.path, replaced.path)
    (tmp_path / "rl_model_6000_steps.zip").unlink()
    first, second, third = rollscope.roll_out(replaced, deleted, kept, env="CartPole-v1", episodes=3)
    assert first.returns == third.returns != old
    assert "rl_model_6000_steps.zip" in second.error and not second.returns


def test_a_checkpoint_that_changed_since_the_launch_fails_alone(checkpoints, tmp_path):
    records = RolloutPlanner(Overrides(env="CartPole-v1"), RolloutOptions(episodes=3, max_steps=77)).plan(
        checkpoints
    )
    shutil.copy(RUN / "rl_model_12000_steps.zip", checkpoints[0])
    (tmp_path / "rl_model_6000_steps.zip").unlink()
    replaced, deleted, kept = ROLLOUT_JOB.launch(records).wait()
    assert f"{checkpoints[0]} has changed" in replaced.error and not replaced.returns
    assert f"{checkpoints[1]} cannot be read" in deleted.error and not deleted.returns
    assert (kept.error, len(kept.returns)) == (None, 3)


def test_episodes_of_an_edited_module_are_not_filed_under_the_old_one():
    import_modules(OWN["imports"])
    [record] = RolloutPlanner(Overrides(env="Dice-v0"), RolloutOptions()).plan(["random"])
    earlier = replace(record.spec, code={**record.spec.code, "tests.faults.envs": "0" * 16})
    [rollout] = ROLLOUT_JOB.launch([replace(record, spec=earlier)]).wait()
    assert "tests.faults.envs" in rollout.error and not rollout.returns
