"""Trains the Train page's example, a small grid of PPO on CartPole, and keeps only its curves and logs."""

import shutil

from data.recipe.scratch import scratch_workspace
from rollscope.learning.run_record import CURVES_FILE, LOG_FILE, RECORD_FILE
from rollscope.training.api import EXAMPLE, train


def main() -> None:
    if EXAMPLE.exists():
        return
    with scratch_workspace():
        training = train(
            "ppo",
            env="CartPole-v1",
            steps=20_000,
            hyperparameters={"n_steps": 250, "batch_size": 200},
            seeds=range(3),
            grid={"learning_rate": [1e-4, 3e-4, 3e-3]},
        )
        for run in training:
            # With their checkpoints and monitors, these would join every other page's view of the demo.
            (kept := EXAMPLE / run.path.relative_to(training.path)).mkdir(parents=True)
            for name in (RECORD_FILE, CURVES_FILE, LOG_FILE):
                shutil.copy(run.path / name, kept)


if __name__ == "__main__":
    main()
