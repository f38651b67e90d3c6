"""A sweep against a plain one-env `predict` loop, and a 300-frame GIF against imageio's default."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import torch
from stable_baselines3 import PPO, SAC

from data.recipe.scratch import scratch_workspace
from rollscope.envs.hierarchy.full_env import FullEnv
from rollscope.envs.hierarchy.low_view import EPSILON_LOW, observe_subgoals
from rollscope.envs.hierarchy.parts import body_class, env_id
from rollscope.episode import Array, Episode
from rollscope.files import DEMO_FOLDER
from rollscope.formats.hierarchy_runs.level import BEST_MODEL
from rollscope.hierarchy.api import compose
from rollscope.media.video import write_video
from rollscope.rollouts.api import find_rollout

HIGH = DEMO_FOLDER / "hierarchy/high/point-waypoints-high_s0"
SWEEP_EPISODES = 100
LOOP_STEPS = 4000
TARGETS = {"point": 15, "ant": 1.5}


def low_level(body: str) -> Path:
    return DEMO_FOLDER / f"hierarchy/low/{body}-low_s0"


def plain_loop_rate(body: str) -> float:
    """The same env and the same two networks, one observation at a time, and nothing recorded."""
    low, high = PPO.load(low_level(body) / BEST_MODEL), SAC.load(HIGH / BEST_MODEL)
    env = gym.make(
        f"rollscope.envs.registration:{env_id('Full', body, 'waypoints')}", disable_env_checker=True
    )
    assert isinstance(env.unwrapped, FullEnv)
    state, k = env.unwrapped.batch.body, body_class(body).k
    observation, _ = env.reset(seed=0)
    subgoal, age, start = np.zeros(2), k, time.perf_counter()
    for _ in range(LOOP_STEPS):
        position = observation[-4:-2]
        if age >= k or np.linalg.norm(subgoal - position) < EPSILON_LOW:
            subgoal, age = position + high.predict(observation[-4:], deterministic=True)[0], 0
        action, _ = low.predict(observe_subgoals(state, subgoal)[0], deterministic=True)
        observation, _, terminated, truncated, _ = env.step(action)
        age += 1
        if terminated or truncated:
            (observation, _), age = env.reset(), k
    return LOOP_STEPS / (time.perf_counter() - start)


def sweep_rate(body: str) -> tuple[float, Episode]:
    """From the request to the stored result, on one warm worker."""
    compose(low_level(body), HIGH, episodes=1, seed=SWEEP_EPISODES, workers=1)
    start = time.perf_counter()
    sweep = compose(low_level(body), HIGH, episodes=SWEEP_EPISODES, workers=1)
    seconds = time.perf_counter() - start
    rollout = find_rollout(str(sweep.cells[0].pairs[0].rollout))
    return sum(rollout.lengths) / seconds, rollout.episode(int(np.argmax(rollout.lengths)))


def gif_cost(write: Callable[[Path], object]) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        write(path := Path(folder) / "film.gif")
        return time.perf_counter() - start, path.stat().st_size


def main() -> None:
    torch.set_num_threads(1)
    print("| Measure | Plain | Rollscope | Ratio | Target |\n|---|---|---|---|---|")
    with scratch_workspace():
        for body, target in TARGETS.items():
            plain, (ours, episode) = plain_loop_rate(body), sweep_rate(body)
            print(f"| {body}: steps/s | {plain:,.0f} | {ours:,.0f} | {ours / plain:.1f}x | {target}x |")

    env = FullEnv("ant", "waypoints")
    frames: list[Array] = [env.draw_episode(episode, step) for step in range(300)]
    plain_time, plain_size = gif_cost(lambda path: iio.imwrite(path, frames, duration=50, loop=0))
    our_time, our_size = gif_cost(lambda path: write_video(frames, path, fps=20))
    print(f"| GIF: seconds | {plain_time:.2f} | {our_time:.2f} | {plain_time / our_time:.1f}x | 4x |")
    print(f"| GIF: kB | {plain_size // 1000} | {our_size // 1000} | {plain_size / our_size:.1f}x | 1x |")


if __name__ == "__main__":
    main()
