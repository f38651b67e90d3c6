"""A project of 5 seeds x 3 algorithms x 12 checkpoints, 20 episodes each, from request to last result.

The networks are Stable-Baselines3's defaults, untrained: a Pendulum episode costs the same whoever plays.
"""

import tempfile
import time
from pathlib import Path

import torch
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from data.recipe.scratch import scratch_workspace
from rollscope.files import DEMO_FOLDER
from rollscope.learning.sb3_runs import RunFolder
from rollscope.progress import no_progress
from rollscope.rollouts.api import roll_out

ENV_ID = "Pendulum-v1"
ALGORITHMS: dict[str, type[BaseAlgorithm]] = {"ppo": PPO, "sac": SAC, "td3": TD3}
SEEDS, CHECKPOINTS, EPISODES, WORKERS = 5, 12, 20, 2


def write_project(root: Path) -> None:
    for name, algorithm in ALGORITHMS.items():
        for seed in range(SEEDS):
            folder = RunFolder(root / name / f"{ENV_ID}_{seed + 1}", ENV_ID)
            folder.write_configs({"algo": name, "env": ENV_ID, "seed": seed}, {"policy": "MlpPolicy"})
            model = algorithm("MlpPolicy", ENV_ID, seed=seed, device="cpu")  # type: ignore[call-arg]
            for checkpoint in range(1, CHECKPOINTS + 1):
                for weights in model.policy.parameters():
                    weights.data += 0.01 * torch.randn_like(weights)
                model.num_timesteps = 10_000 * checkpoint
                folder.save_checkpoint(model)


def stock_seconds(root: Path, envs: int, stride: int) -> float:
    """Loading and `evaluate_policy` on one checkpoint in every `stride`, scaled up to all of them."""
    start = time.perf_counter()
    for name, algorithm in ALGORITHMS.items():
        for path in sorted((root / name).rglob("*.zip"))[::stride]:
            evaluate_policy(algorithm.load(path, device="cpu"), make_vec_env(ENV_ID, envs, seed=0), EPISODES)
    return stride * (time.perf_counter() - start)


def our_seconds(folder: Path, seed: int) -> tuple[float, int]:
    start = time.perf_counter()
    rollouts = roll_out(folder, episodes=EPISODES, seed=seed, workers=WORKERS, progress=no_progress)
    took = time.perf_counter() - start
    assert all(len(rollout.lengths) == EPISODES for rollout in rollouts)
    return took, len(rollouts)


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        write_project(root := Path(folder))
        one_env, vector = stock_seconds(root, 1, 30), stock_seconds(root, EPISODES, 6)
        with scratch_workspace():
            cold, count = our_seconds(root, 0)
        with scratch_workspace():
            # The demo warms the workers, so the project's files are still new to them.
            demo, trained = our_seconds(DEMO_FOLDER / "runs", 0)
            warm, _ = our_seconds(root, 0)
            again, _ = our_seconds(root, 0)
    print(f"| {count} checkpoints x {EPISODES} episodes | seconds | x one env | x `DummyVecEnv` |")
    print("|---|---|---|---|")
    print(f"| `evaluate_policy`, one env (from 1 checkpoint in 30) | {one_env:.0f} | | |")
    print(f"| `evaluate_policy`, {EPISODES} envs (from 1 in 6) | {vector:.1f} | {one_env / vector:.1f}x | |")
    for label, seconds in (("cold workers", cold), ("warm workers", warm), ("all stored already", again)):
        print(f"| Rollscope, {label} | {seconds:.1f} | {one_env / seconds:.0f}x | {vector / seconds:.1f}x |")
    print(f"| Rollscope, cold, on the demo's {trained} trained checkpoints | {demo:.1f} | | |")


if __name__ == "__main__":
    main()
