from dataclasses import replace

import numpy as np
import pytest

from rollscope.errors import CancelledError, UsageError
from rollscope.training.agent_config import ALGORITHMS, AgentConfig, algorithm_name
from rollscope.training.single_agent import train_agent

TINY = AgentConfig(
    algorithm="PPO",
    env="CartPole-v1",
    steps=64,
    checkpoints=2,
    evaluation_episodes=1,
    hyperparameters={"n_steps": 16},
)


def test_a_finished_run_is_kept_and_a_different_one_is_refused(tmp_path):
    train_agent(TINY, tmp_path)
    assert {"CartPole-v1.zip", "rl_model_32_steps.zip", "0.monitor.csv"} <= {
        file.name for file in tmp_path.iterdir()
    }
    assert np.load(tmp_path / "evaluations.npz")["timesteps"].tolist() == [32, 64]
    written = (tmp_path / "CartPole-v1.zip").stat().st_mtime_ns
    train_agent(TINY, tmp_path)
    with pytest.raises(UsageError, match="different run: its n_timesteps is 64, not 128"):
        train_agent(replace(TINY, steps=128), tmp_path)
    assert (tmp_path / "CartPole-v1.zip").stat().st_mtime_ns == written


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "evaluations.npz").write_text("mine")
    with pytest.raises(UsageError, match="holds other files"):
        train_agent(TINY, tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["evaluations.npz"]


def test_a_cancelled_run_starts_again(tmp_path):
    def cancel(done, total, **metrics):
        if done > 40:
            raise CancelledError

    with pytest.raises(CancelledError):
        train_agent(TINY, tmp_path, cancel)
    assert not (tmp_path / "CartPole-v1.zip").exists()
    assert (train_agent(TINY, tmp_path) / "CartPole-v1.zip").exists()


@pytest.mark.parametrize(
    "changes", [{"algorithm": "sac"}, {"algorithm": "ppo_mask"}, {"hyperparameters": {"n_step": 8}}]
)
def test_a_run_that_cannot_start_leaves_nothing_behind(tmp_path, changes):
    with pytest.raises(UsageError, match="CartPole-v1"):
        train_agent(replace(TINY, **{"hyperparameters": {}, **changes}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_names_are_taken_in_any_spelling():
    assert [algorithm_name(name) for name in ("QR-DQN", "RecurrentPPO", "Td3")] == [
        "qrdqn",
        "ppo_lstm",
        "td3",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "ppo_mask"])
def test_every_algorithm_trains_into_a_run_that_rolls_out(tmp_path, home, algorithm):
    from rollscope.api.rollouts import roll_out

    env = "CartPole-v1" if "dqn" in algorithm else "Pendulum-v1"
    short = {"n_steps": 32} if algorithm.startswith(("ppo", "trpo")) else {}
    run = train_agent(
        replace(TINY, algorithm=algorithm, env=env, steps=128, hyperparameters=short), tmp_path / "run"
    )
    (result,) = roll_out(run / f"{env}.zip", episodes=2)
    assert (result.error, len(result.returns)) == (None, 2)
