import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rollscope
from rollscope.files import DEMO_FOLDER
from rollscope.formats import scan


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(DEMO_FOLDER / "runs/ppo/CartPole-v1_3", tmp_path / "runs/CartPole-v1_3")


def checkpoints(path):
    return [item for item in rollscope.scan(path) if item.kind == "checkpoint"]


def test_the_demo_is_listed_with_env_algorithm_seed_and_step():
    found = {(item.env, item.algorithm, item.seed, item.step) for item in checkpoints("demo/runs")}
    budgets = {"Pendulum-v1": range(4000, 40_001, 4000), "CartPole-v1": range(3000, 15_001, 3000)}
    assert found == {
        (env, algorithm, seed, step)
        for env, steps in budgets.items()
        for algorithm in ("PPO", "TRPO")
        for seed in range(5)
        for step in steps
    }


def test_loops_broken_links_pipes_and_unreadable_folders_do_not_stop_a_scan(run, monkeypatch):
    (run / "loop").symlink_to(run.parent)
    (run / "gone.zip").symlink_to(run / "nowhere")
    (run.parent / "0-latest").symlink_to(run)
    os.mkfifo(run / "pipe.zip")
    (run / "locked").mkdir()
    list_folder = os.scandir

    # Permission bits do not bind root, whom CI runs as.
    def scandir(path):
        if path == run / "locked":
            raise PermissionError(13, "Permission denied")
        return list_folder(path)

    monkeypatch.setattr(os, "scandir", scandir)
    items = rollscope.scan(run.parent)
    problems = {os.path.basename(item.path): item.problem for item in items if item.problem}  # noqa: PTH119
    assert problems.keys() == {"loop", "gone.zip", "locked"}
    assert "links back" in problems["loop"] and "Permission denied" in problems["locked"]
    assert [item.run for item in items if item.kind == "checkpoint"] == [str(run)] * 5


def test_a_rescan_opens_nothing_until_a_file_or_a_config_changes(run, monkeypatch):
    first = checkpoints(run)
    with monkeypatch.context() as patch:
        patch.setattr(scan, "RECOGNISERS", ())
        assert checkpoints(run) == first
    arguments = run / "CartPole-v1/args.yml"
    arguments.write_text(arguments.read_text().replace("env: CartPole-v1", "env: CartPole-v0"))
    (run / "rl_model_3000_steps.zip").unlink()
    assert [item.env for item in checkpoints(run)] == ["CartPole-v0"] * 4


def test_one_file_is_listed_alone(run):
    assert [item.step for item in rollscope.scan(run / "rl_model_6000_steps.zip")] == [6000]


def test_scanning_does_not_import_torch(home):
    script = "import sys, rollscope; assert rollscope.scan('demo'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_rescan_notices_each_kind_of_change_and_skips_the_work_without_one(run, tmp_path, monkeypatch):

    def names():
        return {Path(item.path).name: item for item in rollscope.scan(run)}

    first = names()
    with monkeypatch.context() as patched:
        patched.setattr(scan, "walk", None)
        assert names() == first
    (elsewhere := tmp_path / "a" / "b").mkdir(parents=True)
    (run / "linked").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(elsewhere)
    assert "new.zip" not in names()
    shutil.copy(next(run.glob("*.zip")), elsewhere / "new.zip")
    assert not names()["new.zip"].problem
    (elsewhere / "new.zip").write_bytes(b"PK\3\4")
    assert names()["new.zip"].problem
    (elsewhere / "new.zip").unlink()
    assert "new.zip" not in names()
