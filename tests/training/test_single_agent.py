from dataclasses import replace

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from torch.optim.optimizer import register_optimizer_step_post_hook

from rollscope.errors import CancelledError, UsageError
from rollscope.learning.protocol import DivergedError, Run
from rollscope.learning.saved_state import load_state
from rollscope.training import single_agent
from rollscope.training.agent_options import ALGORITHMS, AgentConfig

TINY = AgentConfig(
    env="CartPole-v1", steps=64, checkpoints=2, evaluation_episodes=1, hyperparameters={"n_steps": 16}
)
PPO_RUN = Run(method="ppo")


def stop_after(step):
    def progress(done, total, **metrics):
        if done > step:
            raise CancelledError

    return progress


def test_a_run_has_the_layout_of_rl_zoo(tmp_path):
    single_agent.train(TINY, PPO_RUN, tmp_path)
    assert {"CartPole-v1.zip", "rl_model_32_steps.zip", "0.monitor.csv"} <= {
        file.name for file in tmp_path.iterdir()
    }
    assert np.load(tmp_path / "evaluations.npz")["timesteps"].tolist() == [32, 64]


def test_a_resumed_run_has_its_weights_statistics_and_logs_as_they_were_saved(tmp_path):
    small = {"n_steps": 200, "batch_size": 200, "n_epochs": 1}
    paid = {"reward": "demo/rewards/pendulum-trex.reward", "normalize": True, "hyperparameters": small}
    config = replace(TINY, env="Pendulum-v1", steps=1200, n_envs=1, checkpoints=3, **paid)
    # The episode that ends at step 600 is logged, and then lost with the rest after the save at 400.
    with pytest.raises(CancelledError):
        single_agent.train(config, PPO_RUN, tmp_path, stop_after(650))
    before, steps = load_state(tmp_path), []
    single_agent.train(config, PPO_RUN, tmp_path, lambda done, total, **_: steps.append(done))
    after = load_state(tmp_path)
    assert (before["step"], steps[0], after["step"], steps[-1]) == (400, 401, 800, 1200)
    assert after["parts"]["weights"]["modules"]["policy.optimizer"]["state"][0]["step"] == 4
    assert [round(after["parts"][name]["count"]) for name in ("reward", "returns")] == [800, 800]
    assert np.load(tmp_path / "evaluations.npz")["timesteps"].tolist() == [400, 800, 1200]
    logged = np.loadtxt(tmp_path / "learned_reward.csv", delimiter=",", skiprows=2)
    monitored = np.loadtxt(tmp_path / "0.monitor.csv", delimiter=",", skiprows=2)
    assert logged[:, 0].tolist() == [200, 400, 600, 800, 1000, 1200]
    assert logged[:, 1] == pytest.approx(monitored[:, 0], abs=0.01)


def test_a_loss_that_turns_nan_leaves_only_good_checkpoints(tmp_path):
    def poison(optimiser, *_):
        if any(tmp_path.glob("rl_model_*.zip")):
            optimiser.param_groups[0]["params"][0].data.fill_(torch.nan)

    with register_optimizer_step_post_hook(poison), pytest.raises(DivergedError, match="at step 64"):
        single_agent.train(replace(TINY, steps=128), PPO_RUN, tmp_path)
    (kept,) = tmp_path.glob("*.zip")
    assert all(weight.isfinite().all() for weight in PPO.load(kept).policy.parameters())


@pytest.mark.parametrize(
    ("method", "hyperparameters"),
    [("sac", {}), ("ppo_mask", {}), ("ppo", {"n_step": 8}), ("ppo", {"policy": "colorsys:Policy"})],
)
def test_a_model_that_cannot_be_set_up_is_refused_beforehand(method, hyperparameters):
    with pytest.raises(UsageError, match="CartPole-v1"):
        single_agent.plan(replace(TINY, hyperparameters=hyperparameters), Run(method=method))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "ppo_mask"])
def test_every_algorithm_resumes_into_a_run_that_rolls_out(tmp_path, algorithm):
    from rollscope.rollouts.api import roll_out

    env = "CartPole-v1" if "dqn" in algorithm or algorithm == "ars" else "Pendulum-v1"
    short = {"n_steps": 32} if algorithm.startswith(("ppo", "trpo")) else {}
    short = {"policy_kwargs": {"net_arch": [16]}, **short}
    size = 2000 if algorithm == "ars" else 256
    config = replace(TINY, env=env, steps=size, n_envs=1, checkpoints=8, hyperparameters=short)
    with pytest.raises(CancelledError):
        single_agent.train(config, Run(method=algorithm), tmp_path, stop_after(0.7 * size))
    before, seen = load_state(tmp_path), []
    # Saving again before a step has been taken shows what the model was given back.
    with pytest.MonkeyPatch.context() as patch, pytest.raises(CancelledError):
        patch.setattr("rollscope.learning.saved_state.SavedRun.is_due", True)
        single_agent.train(config, Run(method=algorithm), tmp_path, stop_after(0))
    torch.testing.assert_close(
        *(state["parts"]["weights"]["modules"]["policy"] for state in (before, load_state(tmp_path)))
    )
    torch.testing.assert_close(
        *(state["parts"]["weights"]["tensors"] for state in (before, load_state(tmp_path)))
    )
    single_agent.train(config, Run(method=algorithm), tmp_path, lambda done, total, **_: seen.append(done))
    assert (seen[0], seen[-1]) == (before["step"] + 1, size) and before["step"] >= size / 2
    (result,) = roll_out(tmp_path / f"{env}.zip", episodes=2)
    assert (result.error, len(result.returns)) == (None, 2)
