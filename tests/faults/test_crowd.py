"""Many users of one workspace. tests/browser/test_crowd.py does the same with ten real tabs."""

from concurrent.futures import ThreadPoolExecutor

from rollscope.rollouts.api import ROLLOUT_JOB, recent_rollouts
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import recent_jobs
from tests.faults.processes import output_of, rollout_command, running, stored_returns, wait_for


def test_two_commands_and_ten_readers_start_at_once_on_a_new_workspace(unbroken, home, tmp_path):
    def browse(tab):
        def look():
            open_workspace().settings.set(f"tab {tab}", next(looks))
            for rollout in recent_rollouts():
                assert rollout.returns == [unbroken[seed] for seed in rollout.seeds]
            return all(process.poll() is not None for process in (short, long))

        looks = iter(range(10**6))
        wait_for(look, every=0.25)
        return next(looks) - 1

    # They want the same first hundred episodes.
    with (
        running(tmp_path / "a", *rollout_command("Dice-v0", 100, pause=0.004)) as short,
        running(tmp_path / "b", *rollout_command("Dice-v0", 150, pause=0.004)) as long,
        ThreadPoolExecutor(10) as tabs,
    ):
        last_looks = list(tabs.map(browse, range(10)))
        assert output_of(short)["rollouts"][0]["returns"] == unbroken[:100]
        assert output_of(long)["rollouts"][0]["returns"] == unbroken[:150]
    assert [job.state for job in recent_jobs(ROLLOUT_JOB)] == ["done", "done"]
    assert [open_workspace().settings.get(f"tab {tab}") for tab in range(10)] == last_looks

    (home / "index.sqlite").unlink()
    assert list(stored_returns().values()) in (unbroken[:100], unbroken[:150])
