"""Trains the demo's agents: PPO and TRPO, five seeds each, on Pendulum and CartPole."""

from dataclasses import replace

import torch

from rollscope.files import DEMO_FOLDER
from rollscope.training.run_folder import RunFolder
from rollscope.training.single_agent import AgentConfig, train_agent

SEEDS = range(5)
# Budgets end about where learning does, so that the checkpoints span poor to good.
_PENDULUM = {"n_steps": 500, "batch_size": 100, "gamma": 0.9, "use_sde": True, "sde_sample_freq": 4}
_CARTPOLE = {"n_steps": 250, "batch_size": 100}
CONFIGS = [
    AgentConfig(
        algorithm="ppo",
        env="Pendulum-v1",
        steps=40_000,
        checkpoints=10,
        hyperparameters={**_PENDULUM, "learning_rate": 1e-3},
    ),
    AgentConfig(
        algorithm="trpo",
        env="Pendulum-v1",
        steps=40_000,
        checkpoints=10,
        normalize=True,
        hyperparameters=_PENDULUM,
    ),
    AgentConfig(algorithm="ppo", env="CartPole-v1", steps=15_000, checkpoints=5, hyperparameters=_CARTPOLE),
    AgentConfig(algorithm="trpo", env="CartPole-v1", steps=15_000, checkpoints=5, hyperparameters=_CARTPOLE),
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
