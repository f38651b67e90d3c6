"""Trains the demo's agents: PPO and TRPO, five seeds each, on Pendulum and CartPole."""

from pathlib import Path

import torch

from rollscope.files import DEMO_FOLDER
from rollscope.learning.protocol import Run
from rollscope.learning.run_record import STATE_FILE
from rollscope.learning.sb3_runs import RunFolder
from rollscope.training import single_agent
from rollscope.training.agent_options import AgentConfig

SEEDS = range(5)
# Budgets end about where learning does, so that the checkpoints span poor to good.
_PENDULUM = {"n_steps": 500, "batch_size": 100, "gamma": 0.9, "use_sde": True, "sde_sample_freq": 4}
_CARTPOLE = {"n_steps": 250, "batch_size": 100}
PENDULUM_PPO = AgentConfig(
    env="Pendulum-v1", steps=40_000, checkpoints=10, hyperparameters={**_PENDULUM, "learning_rate": 1e-3}
)
_ON_CARTPOLE = AgentConfig(env="CartPole-v1", steps=15_000, checkpoints=5, hyperparameters=_CARTPOLE)
CONFIGS = [
    ("ppo", PENDULUM_PPO),
    ("trpo", AgentConfig(env="Pendulum-v1", steps=40_000, normalize=True, hyperparameters=_PENDULUM)),
    ("ppo", _ON_CARTPOLE),
    ("trpo", _ON_CARTPOLE),
]


def train_missing(config: AgentConfig, run: Run, out: Path) -> bool:
    """True if it had to be trained. The demo's folders have names of their own, so `train` is not used."""
    if RunFolder(out, config.env).final_model.exists():
        return False
    print(f"Training {out.parent.name}/{out.name}", flush=True)
    out.mkdir(parents=True, exist_ok=True)
    single_agent.train(config, run, out)
    (out / STATE_FILE).unlink(missing_ok=True)
    return True


def main() -> None:
    torch.set_num_threads(1)
    for seed in SEEDS:
        for method, config in CONFIGS:
            out = DEMO_FOLDER / "runs" / method / f"{config.env}_{seed + 1}"
            train_missing(config, Run(method=method, seed=seed), out)


if __name__ == "__main__":
    main()
