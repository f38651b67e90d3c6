"""The demonstrator of D-REX and AIRL. HalfCheetah never falls, so survival tells them nothing."""

from pathlib import Path
from typing import Any

from benchmarks.hard_cases import FOLDER
from rollscope.training.api import train

ENV = "HalfCheetah-v5"
PPO: dict[str, Any] = {
    "env": ENV,
    "steps": 512_000,
    "n_envs": 16,
    "normalize": True,
    "evaluation_episodes": 1,
    "hyperparameters": {
        "n_steps": 128,
        "batch_size": 256,
        "n_epochs": 5,
        "gamma": 0.97,
        "gae_lambda": 0.9,
        "learning_rate": 6e-4,
        "policy_kwargs": {"log_std_init": -1},
    },
}
# No learner has this seed.
_SEED = 1000


def demonstrator(step: int | None = None) -> Path:
    """PPO on the true reward, at this step or at its last."""
    (run,) = train("ppo", out=FOLDER / "demonstrator", seeds=[_SEED], **PPO)
    return run.path / (f"rl_model_{step}_steps.zip" if step else f"{ENV}.zip")
