"""Training as jobs, through workers."""

import json
import sys
import time
from dataclasses import replace

import pytest
import torch
from stable_baselines3 import PPO

import rollscope
from rollscope.errors import UsageError
from rollscope.library.api import remove_folder
from rollscope.seeds.api import load_runs
from rollscope.training import api as launching
from rollscope.training.api import own_training_folder
from rollscope.training.options import METHODS
from rollscope.workspace.folders import library_folders, library_items
from rollscope.workspace.home import open_workspace
from tests.training.envs import HELD_AT

TINY = {
    "steps": 64,
    "n_envs": 1,
    "checkpoints": 2,
    "evaluation_episodes": 1,
    "hyperparameters": {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    "imports": ["tests.training.envs"],
}


def until(condition):
    while not (found := condition()):
        time.sleep(0.1)
    return found


def weights(run):
    return PPO.load(next(run.glob("Train*.zip"))).policy.parameters_to_vector().tolist()


def test_a_grid_trains_and_its_command_trains_the_very_same_weights(command, tmp_path):
    grid = {"learning_rate": [1e-5, 0.05]}
    training = rollscope.train(
        "ppo", env="TrainSteady-v0", seeds=[0, 1], grid=grid, out=tmp_path / "a", **TINY
    )
    assert [str(run.path.relative_to(training.path)) for run in training] == [
        f"learning_rate={rate}/ppo/TrainSteady-v0_{seed}" for rate in grid["learning_rate"] for seed in (0, 1)
    ]
    assert "no clear winner: learning rate 0.05" in training.headline()
    assert "step 64 of 64" in training[0].log() and not list(tmp_path.rglob("resume.state"))
    assert rollscope.load_training(training).to_frame().equals(training.to_frame())
    assert len(rollscope.compare(training).to_frame("runs")) == 4

    code, document, _ = command(*training.command[1:], "--out", tmp_path / "b", "--json")
    again = [weights(tmp_path / run["path"]) for run in document["runs"]]
    assert code == 0 and again == [weights(run.path) for run in training] and again[0] != again[2]

    logged = training[0].log()
    assert command(*training.command[1:])[0] == 0 and training[0].log() == logged
    code, _, error = command(*training.command[1:], "--gamma", 0.5, "--seed", 2)
    assert code == 2 and "gamma" in error and "0.5" in error
    assert not list(tmp_path.rglob("*_2"))


def test_an_opened_reward_is_trained_on_as_it_was_opened_and_a_function_is_refused(tmp_path):
    reward = rollscope.load_reward("demo/rewards/pendulum-trex.reward", transform="sigmoid")
    options = {"env": "Pendulum-v1", "steps": 10, "checkpoints": 1, "out": tmp_path}
    command = " ".join(rollscope.train("a2c", reward=reward, **options).command)
    assert "--reward demo/rewards/pendulum-trex.reward" in command and "--transform sigmoid" in command
    with pytest.raises(UsageError, match="module:function"):
        rollscope.train("a2c", reward=lambda state, action, after: 0.0, **options)


def test_a_run_that_turns_nan_crashes_alone_and_keeps_its_checkpoint(command, tmp_path):
    job = rollscope.start_training("ppo", env="TrainPoisoned-v0", seeds=[0, 1], out=tmp_path, **TINY)
    good, bad = training = job.wait()
    assert (good.state, bad.state) == ("finished", "crashed") and "1 crashed" in training.headline()
    assert f"stopped being finite at step {HELD_AT + 1}" in bad.error and "Crashed." in bad.log()
    assert json.loads((bad.path / "training.json").read_text())["state"] == "crashed"
    assert [run.status for run in load_runs([tmp_path]).runs if run.seed == 1] == ["crashed"]
    assert [file.name for file in bad.path.glob("*.zip")] == ["rl_model_32_steps.zip"]


@pytest.mark.slow
def test_busy_training_queues_lets_rollouts_and_films_pass_and_resumes_after_a_cancel(tmp_path):
    slots = open_workspace().runner.training.size
    job = rollscope.start_training("ppo", env="TrainHeld-v0", seeds=range(slots + 1), **TINY)
    try:
        until(lambda: sum((run.path / "resume.state").exists() for run in job.results()) == slots)
        # A warm worker is held before its second report is due, and so may still read as starting.
        states = sorted(run.state.replace("starting", "training") for run in job.results())
        assert states == ["queued", *["training"] * slots]
        listed = [item for item in library_items(library_folders()) if item.env == "TrainHeld-v0"]
        assert [item.step for item in listed if item.kind == "checkpoint"] == [32] * slots
        with pytest.raises(UsageError, match="being trained already"):
            rollscope.start_training("ppo", env="TrainHeld-v0", **TINY)

        (rollout,) = rollscope.roll_out(
            "random", env="TinyCount-v0", episodes=1, seed=808, imports=["tests.tiny_envs"]
        )
        assert rollout.watch().save(tmp_path / "film.gif").exists() and job.results().is_active
    finally:
        job.cancel()
        remove_folder(own_training_folder())
    assert {run.state for run in job.results()} == {"cancelled"}
    begun = next(run for run in job.results() if run.path.exists())
    (resumed,) = rollscope.train("ppo", env="TrainHeld-v0", seeds=[begun.seed], **TINY)
    remove_folder(own_training_folder())
    assert resumed.path == begun.path and "Resuming" in resumed.log()
    assert resumed.log().count("step 32 of 64") == 1 and resumed.curves()["training_return"][-1][0] == 64


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a machine without CUDA")
@pytest.mark.parametrize("method", {one.family: one for one in METHODS}.values(), ids=lambda one: one.family)
def test_a_missing_cuda_device_is_refused_before_training(command, tmp_path, method):
    source = {
        "agent": ("--env", "CartPole-v1"),
        "hierarchy": ("--env", "car"),
        "imitation": ("--demos", "demo/imitation/Pendulum-v1_ppo.pkl"),
        "team": ("--env", "spread"),
    }[method.family]
    code, _, error = command("train", method.name, *source, "--device", "cuda", "--out", tmp_path)
    assert (
        code == 2 and "no CUDA device" in error and "--device cpu" in error and not list(tmp_path.iterdir())
    )


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("ppo", {"env": "{}:Env-v0"}),
        ("ppo", {"env": "CartPole-v1", "reward": "{}:reward"}),
        ("ppo", {"env": "CartPole-v1", "hyperparameters": {"policy": "{}:Policy"}}),
        ("ppo", {"env": "CartPole-v1", "hyperparameters": {"policy_kwargs": {"activation_fn": "{}.Act"}}}),
        ("bc", {"demos": "demo/imitation/Pendulum-v1_ppo.pkl", "env": "{}:Env-v0"}),
        ("low", {"env": "car", "env_kwargs": {"entry_point": "{}:Env"}}),
        ("maddpg", {"env": "{}"}),
        ("ddpg", {"env": "{}:parallel_env"}),
    ],
)
def test_no_setting_imports_a_module(tmp_path, monkeypatch, method, settings):
    (tmp_path / "not_named.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(rollscope.RollscopeError):
        rollscope.start_training(method, **json.loads(json.dumps(settings).replace("{}", "not_named")))
    assert not (tmp_path / "imported").exists() and "not_named" not in sys.modules


def test_a_tilde_that_names_no_user_is_a_folder_to_train_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launching, "launch", lambda request, workers: request)
    request = launching.start_training("ppo", env="CartPole-v1", out="~no-such-user/runs")
    assert request.out == str(tmp_path / "~no-such-user" / "runs")


@pytest.mark.parametrize("reward", [None, "demo/rewards/cartpole-trex.reward"])
def test_a_run_that_was_begun_under_an_earlier_default_is_resumed_under_it(tmp_path, reward):
    (run,) = training = rollscope.train("ppo", env="CartPole-v1", reward=reward, out=tmp_path, **TINY)
    record = json.loads((run.path / "training.json").read_text())
    record["settings"]["reward_normalise"] = "standardise"
    (run.path / "training.json").write_text(json.dumps(record))
    for found in (rollscope.load_training(tmp_path), launching.TRAINING_JOB.job(training.id).results()):
        assert ("standardise" in found.command) == bool(reward)
        assert launching.launch(replace(found.request, out=str(tmp_path))).wait()[0].state == "finished"
