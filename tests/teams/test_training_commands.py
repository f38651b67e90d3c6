"""Training a team as a user does, and what the rest of the product then makes of its folder."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import rollscope
from data.recipe import teams as recipe
from rollscope.files import DEMO_FOLDER
from rollscope.teams.api import evaluate_teams
from rollscope.teams.training import trainer as training

SMALL = ["--env", "spread", "--use-dense-rewards", "--episode-length", "10", "--hidden-dim", "8"]
SMALL += ["--batch-size", "8", "--warmup", "2", "--episodes-per-save", "10"]


def test_a_team_is_trained_listed_compared_and_rolled_out_beside_its_log(command, tmp_path):
    code, trained, _ = command(
        "train", "DDPG", *SMALL, "--steps", 200, "--seed", 4, "--out", tmp_path, "--json"
    )
    run = tmp_path / "DDPG_spread" / "experiment1" / "seed4"
    assert (code, [one["path"] for one in trained["runs"]]) == (0, [str(run)])

    items = command("scan", tmp_path, "--json")[1]["items"]
    assert sorted(item["format"] for item in items) == ["alfred", "team", "team", "team"]
    (compared,) = command("compare", tmp_path, "--aggregate", "last", "--json")[1]["runs"]
    assert (compared["algorithm"], compared["task"], compared["seed"]) == ("DDPG", "spread", 4)

    (fresh,) = rollscope.roll_out(run / "model_ep20.pt", episodes=10, seed=42)
    assert fresh.mean.value == pytest.approx(compared["score"], abs=1e-5)
    assert fresh.proof.logged.value == pytest.approx(fresh.mean.value, abs=1e-5)

    code, _, error = command("train", "DDPG", *SMALL, "--steps", 300, "--seed", 4, "--out", tmp_path)
    assert code == 2 and "holds a different run: its steps is 200, not 300" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["maddpg", "--env", "gather", "--small-agents"], "It belongs to spread"),
        (["SharedMADDPG", "--env", "intersection", "--by-stander"], "Train MADDPG"),
        (["CoachReg", "--env", "spread", "--device", "cuda:99"], "Use --device cpu"),
    ],
)
def test_a_bad_request_is_refused_before_training(command, tmp_path, arguments, message):
    code, _, error = command("train", *arguments, "--out", tmp_path)
    assert code == 2 and message in error
    assert not list(tmp_path.iterdir())


def test_the_demo_holds_each_run_of_its_recipe():
    folders = {DEMO_FOLDER / "teams" / training.plan(*run).folder for run in recipe.runs()}
    assert {path.parent for path in (DEMO_FOLDER / "teams").rglob("*_exploit_best.pt")} == folders


@pytest.mark.slow
def test_a_killed_command_carries_on_to_the_same_model(tmp_path):
    def start(name):
        arguments = ["train", "coachmaddpg", *SMALL, "--steps", "10000", "--out", tmp_path / name]
        return subprocess.Popen(
            [sys.executable, "-m", "rollscope", *arguments],
            env={**os.environ, "ROLLSCOPE_HOME": tmp_path / "home"},
        )

    first = start("killed")
    while not list(tmp_path.glob("killed/*/*/*/model_ep[1-9]?0.pt")):
        assert first.poll() is None
        time.sleep(0.05)
    for process in (*psutil.Process(first.pid).children(recursive=True), first):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
    first.wait()
    assert list(tmp_path.glob("killed/*/*/*/OPENED"))
    assert [start(name).wait() for name in ("killed", "whole")] == [0, 0]
    resumed, whole = sorted(tmp_path.rglob("model_ep1000.pt"))
    assert resumed.read_bytes() == whole.read_bytes()
    assert "Carrying on from episode" in resumed.with_name("logger.out").read_text()


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("maddpg", {"env": "spread", "steps": 400_000}),
        ("independent-ddpg", {"env": "gather", "steps": 150_000, "use_discrete_action": True}),
        ("sharedmaddpg", {"env": "gather", "steps": 150_000}),
        ("teammaddpg", {"env": "gather", "steps": 150_000}),
        ("coachmaddpg", {"env": "gather", "steps": 150_000}),
    ],
)
def test_each_algorithm_learns_to_beat_a_random_and_a_no_op_team(tmp_path, method, settings):
    rollscope.train(method, out=tmp_path, seeds=[7], use_dense_rewards=True, **recipe.QUICK | settings)
    trained, *baselines = evaluate_teams(tmp_path, episodes=100).to_frame().itertuples()
    assert len(baselines) == 2
    assert all(trained.mean_low > baseline.mean_high for baseline in baselines)
