"""Peak memory of `rollscope bound` on an 84 MB chain, and of `audit` on a 20,000-step Atari episode."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.reward_speed import save_untrained_net
from data.recipe.scratch import scratch_workspace
from rollscope.rollouts.api import roll_out

CHAIN_BYTES, WEIGHTS = 84_000_000, 65
ATARI_STEPS = 20_000


def run_command(*arguments: object) -> tuple[Any, float]:
    """Its JSON, and the most megabytes that it and its workers held together."""
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "rollscope", *map(str, arguments), "--json"]
        process, peak = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL), 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(process.pid)
                peak = max(
                    peak, sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True)))
                )
            time.sleep(0.02)
        output.seek(0)
        document = json.load(output)
    if process.returncode:
        raise RuntimeError(document)
    return document, peak / 1e6


def chain_row(folder: Path) -> str:
    rows = np.random.default_rng(0).normal(size=(1000, WEIGHTS + 1)).astype(np.float32) / 50
    block = "".join(",".join(map(str, row)) + "\n" for row in rows)
    (folder / "chain.txt").write_text(block * -(-CHAIN_BYTES // len(block)))
    (folder / "counts.txt").write_text(",".join(["1.5"] * WEIGHTS) + "\n3,4")
    document, peak = run_command("bound", folder / "chain.txt", folder / "counts.txt")
    size, kept = (folder / "chain.txt").stat().st_size / 1e6, document["policies"][0]["samples"]
    return f"| `bound` on a chain of {size:.0f} MB, {kept:,} rows kept | {peak:.0f} MB | under 200 MB |"


def atari_row(folder: Path) -> str:
    # Standing still in this game never ends it.
    (idle,) = roll_out("noop", env="MontezumaRevengeNoFrameskip-v4", episodes=1, max_steps=ATARI_STEPS)
    document, peak = run_command("audit", save_untrained_net(folder / "net.params"), idle.id)
    steps = document["episodes"][0]["length"]
    return (
        f"| `audit` of an Atari episode of {steps:,} steps, with its worker | {peak:.0f} MB | under 1000 MB |"
    )


def main() -> None:
    print("| measure | peak memory | target |\n|---|---|---|")
    with scratch_workspace() as workspace:
        for row in (chain_row, atari_row):
            print(row(workspace.root), flush=True)


if __name__ == "__main__":
    main()
