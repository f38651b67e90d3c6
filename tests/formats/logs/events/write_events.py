"""Wrote the event files beside it. Run it where tensorboardX 2.6.5 and tensorboard 2.22 are installed."""

import tempfile
from pathlib import Path

import numpy as np


def keep(folder, name):
    Path(__file__).with_name(name).write_bytes(next(Path(folder).iterdir()).read_bytes())


if __name__ == "__main__":
    import tensorboard.summary
    import tensorboardX

    with tempfile.TemporaryDirectory() as folder:
        with tensorboardX.SummaryWriter(folder) as writer:
            writer.add_text("hyperparameters", "|param|value|\n|-|-|\n|gamma|0.9|\n|total_timesteps|2000|")
            writer.add_histogram("weights", np.arange(5.0), 0, bins=3)
            for step in range(100, 2001, 100):
                writer.add_scalar("charts/episodic_return", step / 8 - 100, step)
                writer.add_scalar("losses/value_loss", 1000 / step, step)
        keep(folder, "simple_values.bin")

    with tempfile.TemporaryDirectory() as folder:
        writer = tensorboard.summary.Writer(folder)
        for step in range(100, 501, 100):
            writer.add_scalar("eval/mean_reward", step / 8, step)
        writer.close()
        keep(folder, "tensor_values.bin")
