"""Trains the demo's agents: PPO and A2C, five seeds each, on Pendulum and CartPole."""

from dataclasses import replace

import torch

from rollscope.files import DEMO_FOLDER
from rollscope.training.run_folder import RunFolder
from rollscope.training.single_agent import AgentConfig, train_agent

SEEDS = range(5)
CONFIGS = [
    AgentConfig(
        algorithm="ppo",
        env="Pendulum-v1",
        steps=100_000,
        checkpoints=10,
        hyperparameters={
            "n_steps": 1024,
            "gamma": 0.9,
            "learning_rate": 1e-3,
            "use_sde": True,
            "sde_sample_freq": 4,
        },
    ),
    AgentConfig(
        algorithm="a2c",
        env="Pendulum-v1",
        steps=100_000,
        checkpoints=5,
        n_envs=8,
        normalize=True,
        hyperparameters={
            "n_steps": 8,
            "gamma": 0.9,
            "gae_lambda": 0.9,
            "vf_coef": 0.4,
            "use_sde": True,
            "policy_kwargs": {"log_std_init": -2, "ortho_init": False},
        },
    ),
    AgentConfig(
        algorithm="ppo",
        env="CartPole-v1",
        steps=40_000,
        checkpoints=5,
        n_envs=8,
        hyperparameters={"n_steps": 256, "batch_size": 128},
    ),
    AgentConfig(algorithm="a2c", env="CartPole-v1", steps=40_000, checkpoints=5, n_envs=8),
]


def main() -> None:
    torch.set_num_threads(1)
    for seed in SEEDS:
        for config in CONFIGS:
            out = DEMO_FOLDER / "runs" / config.algorithm / f"{config.env}_{seed + 1}"
            if not RunFolder(out, config.env).final_model.exists():
                print(f"Training {config.algorithm} on {config.env}, seed {seed}", flush=True)
                train_agent(replace(config, seed=seed), out)


if __name__ == "__main__":
    main()
