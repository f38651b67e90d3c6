"""Generation beside a bare bot loop, its scaling, and the memory that browsing a large store takes.

By default the sizes are a small part of those that `--full` uses: 100,000 demos and a 2 GB store.
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import gymnasium as gym
import numpy as np
from minigrid.utils.baby_ai_bot import BabyAIBot

from data.recipe.scratch import scratch_workspace
from rollscope.demos.api import generate_demos
from rollscope.episode import FRAME_SHAPE
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations
from rollscope.formats.demonstrations.writing import write_demonstrations
from rollscope.outputs import Output

LEVEL = "BabyAI-GoToLocal-v0"
_EPISODE_STEPS = 2000
# All that the Demos page asks of a set, and a pass over every frame. Prints the peak in MB.
_BROWSE = """
import sys, psutil, threading, time
peak = 0
def watch():
    global peak
    while True:
        peak = max(peak, psutil.Process().memory_info().rss)
        time.sleep(0.002)
threading.Thread(target=watch, daemon=True).start()
from pathlib import Path
from rollscope import open_demos
from rollscope.demos.drawing import draw_demonstration
from rollscope.learning.episode_sets import stream_transitions
from rollscope.workspace.home import close_workspaces
demos = open_demos(sys.argv[1])
demos.duplicates, demos.to_frame(), demos.action_shares
draw_demonstration(demos.contents, Path(sys.argv[1]).with_suffix(".mp4"))
sum(len(steps) for episode in demos.episodes for steps in stream_transitions(episode, None))
close_workspaces()
print(peak / 1e6)
"""


def bare_seconds(count: int) -> float:
    """Reset, plan and step in one env. Nothing is kept, packed or written."""
    env = gym.make(LEVEL, disable_env_checker=True)
    started = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        for seed in range(count):
            env.reset(seed=seed)
            bot, ended = BabyAIBot(env), False
            while not ended:
                ended = any(env.step(bot.replan())[2:4])
    return time.perf_counter() - started


def generation_seconds(folder: Path, count: int, jobs: int) -> float:
    """From the request to the written file, with warm workers."""
    started = time.perf_counter()
    generate_demos(env=LEVEL, path=folder / "demos.pkl", episodes=count, valid_episodes=0, jobs=jobs)
    return time.perf_counter() - started


def browsing_megabytes(folder: Path, episodes: int) -> tuple[float, float]:
    """The store's size, and the peak memory of a fresh process that browses it."""
    frames = np.zeros((_EPISODE_STEPS + 1, *FRAME_SHAPE), np.uint8)
    steps = np.zeros(_EPISODE_STEPS, dtype=np.int64)
    episode = Demonstration(observations=frames, actions=steps, rewards=steps.astype(float))
    demos = Demonstrations(episodes=(episode,) * episodes, env="BreakoutNoFrameskip-v4", timing="both")
    write_demonstrations(demos, Output.at(store := folder / "breakout.lmdb"), "lmdb")
    done = subprocess.run([sys.executable, "-c", _BROWSE, store], check=True, capture_output=True)
    return (store / "data.mdb").stat().st_size / 1e6, float(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    small, compared, large, stored = (
        (10_000, 10_000, 100_000, 36) if parser.parse_args().full else (800, 2000, 8000, 9)
    )
    with scratch_workspace(), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generation_seconds(folder, 400, 2)
        bare = bare_seconds(compared)
        one, two = (generation_seconds(folder, compared, jobs) for jobs in (1, 2))
        few, many = (generation_seconds(folder, count, 2) / count for count in (small, large))
        size, peak = browsing_megabytes(folder, stored)
    print("| measure | result | target |\n|---|---|---|")
    print(f"| 1 job against a bare bot loop ({compared / bare:.0f} demos/s) | {bare / one:.2f}x | ≥ 0.9x |")
    print(f"| 2 jobs against the bare loop | {bare / two:.2f}x | ≥ 1.7x |")
    print(f"| time for each demo, {large:,} against {small:,} | {many / few:.2f}x | about 1x |")
    print(f"| peak memory, browsing a store of {size:,.0f} MB | {peak:.0f} MB | < 500 MB |")


if __name__ == "__main__":
    main()
