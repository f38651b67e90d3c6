import shutil
import time

import pytest

import rollscope
from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.rollouts import folder_watch
from rollscope.rollouts.api import running_watch, watch_folder
from rollscope.rollouts.folder_watch import PATIENCE_SECONDS, QUIET_SECONDS, Arrivals

RUN = DEMO_FOLDER / "runs/ppo/CartPole-v1_1"


@pytest.fixture
def run(tmp_path):
    shutil.copytree(RUN / "CartPole-v1", tmp_path / "ppo/CartPole-v1_1/CartPole-v1")
    return tmp_path / "ppo/CartPole-v1_1"


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr(folder_watch, "_LOOK_EVERY_SECONDS", 0.05)
    monkeypatch.setattr(folder_watch, "_REST_PER_SECOND_OF_LOOKING", 1)
    monkeypatch.setattr(folder_watch, "QUIET_SECONDS", 0.05)


def saved(step):
    return (RUN / f"rl_model_{step}_steps.zip").read_bytes()


def test_a_file_is_given_once_it_has_stood_still_and_again_when_its_statistics_come(run):
    now = [time.time()]
    watcher = Arrivals(lambda: now[0])

    def after(seconds):
        now[0] += seconds
        found = [item for item in rollscope.scan(run) if item.kind == "checkpoint"]
        return watcher.take(found)

    assert after(0) == []
    (file := run / "rl_model_3000_steps.zip").write_bytes(saved(3000)[:500])
    assert after(100) == [] and watcher.waiting == 1
    file.write_bytes(saved(3000)[:900])
    assert after(QUIET_SECONDS) == []
    (stalled,) = after(QUIET_SECONDS)
    assert watcher.put_back(stalled) and after(QUIET_SECONDS) == []
    assert after(PATIENCE_SECONDS) == [stalled] and not watcher.put_back(stalled)

    file.write_bytes(saved(3000))
    assert after(1) == [] and [item.step for item in after(QUIET_SECONDS)] == [3000]
    (run / "rl_model_vecnormalize_6000_steps.pkl").touch()
    assert after(1) == after(100) == []
    (run / "rl_model_vecnormalize_3000_steps.pkl").touch()
    assert after(1) == [] and [item.step for item in after(QUIET_SECONDS)] == [3000]


@pytest.mark.usefixtures("brisk")
def test_checkpoints_gather_on_one_chart_and_a_half_written_one_waits(run):
    watch = watch_folder(run.parent, episodes=3, stop_after_idle=120)
    try:
        assert running_watch(run.parent) == watch
        updates = watch.updates()
        (run / "rl_model_3000_steps.zip").write_bytes(saved(3000)[:900])
        time.sleep(0.3)
        (run / "rl_model_6000_steps.zip").write_bytes(saved(6000))
        assert [(one.name, one.error) for one in next(updates)] == [("ppo/CartPole-v1_1 · 6k", None)]
        (run / "rl_model_3000_steps.zip").write_bytes(saved(3000))
        assert len(next(updates)) == 2
        for step in (9000, 12000):
            (run / "latest.zip").write_bytes(saved(step))
            results = next(updates)
    finally:
        watch.cancel()
    assert len({one.name for one in watch.wait()}) == 4 and running_watch(run.parent) is None

    steps = [3000, 6000, 9000, 12000]
    direct = rollscope.roll_out(*(RUN / f"rl_model_{step}_steps.zip" for step in steps), episodes=3)
    assert [one.returns for one in results] == [one.returns for one in direct]
    assert steps in [list(trace.x) for trace in results.plot("step").data]


@pytest.mark.usefixtures("brisk")
def test_the_command_ends_when_idle_and_reports_a_file_that_never_became_whole(run, command):
    (run / "rl_model_3000_steps.zip").write_bytes(saved(3000))
    (run / "rl_model_6000_steps.zip").write_bytes(saved(6000)[:900])
    code, output, progress = command("watch", run, "--episodes", 3, "--stop-after-idle", 0.2, "--json")
    good, cut = output["rollouts"]
    assert code == 1 and len(good["returns"]) == 3 and "not a complete zip" in cut["error"]
    assert "ppo/CartPole-v1_1 · 3k: " in progress


@pytest.mark.parametrize(
    ("folder", "options", "complaint"),
    [
        ("demo/nowhere", {}, "nowhere"),
        (RUN / "CartPole-v1.zip", {}, "CartPole-v1.zip"),
        (RUN, {"stop_after_idle": float("nan")}, "nan"),
        (RUN, {"episodes": 0}, "episodes is 0"),
        (RUN, {"env": "CartPol-v1"}, "CartPole-v1"),
    ],
)
def test_a_bad_request_is_refused_at_once(folder, options, complaint):
    with pytest.raises(UsageError, match=complaint):
        watch_folder(folder, **options)
