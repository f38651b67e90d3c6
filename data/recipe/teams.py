"""Trains the demo's teams: five algorithms with three seeds each on spread, and one team on each other task.

It takes about 40 minutes of one core, and carries on from where it was stopped.
"""

import pickle
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rollscope.files import APP_FOLDER, DEMO_FOLDER
from rollscope.formats.teams import layout
from rollscope.learning.protocol import Run
from rollscope.teams.methods import METHODS
from rollscope.teams.options import TeamConfig
from rollscope.teams.training import trainer as training

BUILD = APP_FOLDER / "build" / "teams"
SEEDS = range(3)
# Smaller and bolder than the defaults, to learn in minutes.
QUICK = {
    "hidden_dim": 64,
    "batch_size": 256,
    "lr": 2e-3,
    "lr_critic_coef": 1.0,
    "tau": 0.05,
    "n_step": 5,
    "output_penalty": 0.02,
    "buffer_length": 300_000,
    "init_noise_scale": 2.0,
    "begin_exploration_decay": 0.2,
    "n_worlds": 100,
    "episodes_per_save": 500,
    "n_evaluation_episodes": 32,
    # Far from the seeds of any rollout, so that no score comes from the episodes that chose the model.
    "evaluation_seed": 1_000_000,
}
SPREAD = {"env": "spread", "use_dense_rewards": True, "steps": 1_000_000}
# Agents with one policy and no ids cover two landmarks and leave the third.
_ON_SPREAD = {"sharedmaddpg": {"agent_ids": True}}
_DENSE = {"use_dense_rewards": True}
_CALMER = {"init_noise_scale": 1.0}
_PATIENT = _CALMER | {
    "lr": 1e-3,
    "lr_critic_coef": 4.0,
    "output_penalty": 0.0,
    "begin_exploration_decay": 0.5,
}
OTHER_TASKS: list[tuple[str, str, int, dict[str, Any]]] = [
    ("gather", "coachmaddpg", 300_000, _DENSE),
    ("imitation", "teammaddpg", 250_000, _DENSE | {"gamma": 0.97, "output_penalty": 0.005}),
    ("bounce", "maddpg", 500_000, _PATIENT | {"gamma": 0.98, "n_step": 10}),
    ("chase", "maddpg", 600_000, _DENSE | _PATIENT),
    ("compromise", "independent-ddpg", 1_000_000, _DENSE | _CALMER),
    ("intersection", "sharedmaddpg", 1_000_000, {"init_noise_scale": 0.6, "output_penalty": 0.1}),
]
_KEPT = ("COMPLETED", layout.CONFIG, "config_unique.json", layout.WORLD_PARAMS, layout.ENV_PARAMS)


def runs() -> list[tuple[TeamConfig, Run]]:
    wanted = [(one.name, SPREAD | _ON_SPREAD.get(one.name, {}), seed) for seed in SEEDS for one in METHODS]
    wanted += [(name, {"env": env, "steps": steps, **more}, 0) for env, name, steps, more in OTHER_TASKS]
    kinds: dict[str, Any] = {method.name: method.config for method in METHODS}
    return [(kinds[name](**QUICK | settings), Run(method=name, seed=seed)) for name, settings, seed in wanted]


def publish(run: Path, target: Path) -> None:
    """The demo keeps a run's configs, its evaluations, and the actors and coach of its best model."""
    (target / layout.RECORDER).parent.mkdir(parents=True, exist_ok=True)
    tape = pickle.loads((run / layout.RECORDER).read_bytes())
    kept = {name: np.round(tape[name], 3).tolist() for name in tape if name.startswith(("eval_", "agent_"))}
    (target / layout.RECORDER).write_bytes(pickle.dumps(kept, protocol=4))

    (best,) = run.glob("*_exploit_best.pt")
    model = torch.load(best, weights_only=True)
    model["agent_params"] = [{"policy": agent["policy"]} for agent in model["agent_params"]]
    model.get("coach_params", {}).pop("optimizer", None)
    with (target / best.name).open("wb") as file:
        torch.save(model, file)
    for name in reversed(_KEPT):
        shutil.copyfile(run / name, target / name)


def train_missing(config: TeamConfig, run: Run) -> None:
    folder = training.plan(config, run).folder
    if not (DEMO_FOLDER / "teams" / folder / "COMPLETED").exists():
        (BUILD / folder).mkdir(parents=True, exist_ok=True)
        started = time.process_time()
        training.train(config, run, BUILD / folder)
        print(f"Trained {folder} in {time.process_time() - started:.0f} CPU-seconds", flush=True)
        publish(BUILD / folder, DEMO_FOLDER / "teams" / folder)
        shutil.rmtree(BUILD / folder)


def main() -> None:
    torch.set_num_threads(1)
    for config, run in runs():
        train_missing(config, run)


if __name__ == "__main__":
    main()
