"""Trains the demo's hierarchy levels. Arguments pick runs by the start of their names."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from rollscope.files import DEMO_FOLDER
from rollscope.formats.hierarchy_runs.level import BEST_MODEL, FINAL_MODEL
from rollscope.hierarchy.options import (
    DsacConfig,
    FlatConfig,
    HighConfig,
    KlConfig,
    LevelConfig,
    LowConfig,
    LowFinetuneConfig,
)
from rollscope.learning.protocol import Run
from rollscope.learning.run_record import STATE_FILE

FOLDER = DEMO_FOLDER / "hierarchy"
SEEDS = (0, 1, 2)
# At the usual 0.5, every body dawdles to save effort.
LIVELY = {"action_penalty": 0.1}
# The learner and budget of the Ant's own low level, and the expert of bot_transfer's Ant command.
ANT_IMITATION = {"algorithm": "ppo", "steps": 2_000_000, "discrim_offline": True, "discrim_time_limit": 32}


def runs() -> Iterator[tuple[str, int, LevelConfig]]:
    """Each run's family, seed and config, in an order in which every run comes after its partners."""
    low = partial(LowConfig, env_kwargs=LIVELY)
    for seed in SEEDS:
        yield "low/point-low", seed, low(env="point", steps=150_000)
        # SAC, with DSAC's budget, so that the discriminator is the only difference between the two.
        yield "low/car-low", seed, low(env="car", algorithm="sac", steps=150_000)
        high = partial(HighConfig, low=_level("point-low", seed))
        yield "high/point-maze-high", seed, high(env="point-maze", steps=80_000)
        yield "high/point-waypoints-high", seed, high(env="point-waypoints", steps=60_000)
    yield "low/ant-low", 0, low(env="ant", steps=2_000_000)
    for seed in SEEDS:
        yield from _transfer("car", seed, {"steps": 150_000}, finetune_steps=80_000)
        scratch = HighConfig(env="car-waypoints", low=_level("car-low", seed), steps=60_000)
        yield "transfer/car-waypoints-high", seed, scratch
        yield "transfer/car-waypoints-flat", seed, FlatConfig(env="car-waypoints", steps=800_000)
    yield from _transfer("ant", 0, ANT_IMITATION, finetune_steps=500_000)


def _transfer(
    body: str, seed: int, imitation: Mapping[str, Any], finetune_steps: int
) -> Iterator[tuple[str, int, LevelConfig]]:
    expert, low, high = (_level(name, seed) for name in ("point-low", f"{body}-low", "point-waypoints-high"))
    dsac = DsacConfig(env=body, expert=expert, env_kwargs=LIVELY, discrim_decay=True, **imitation)
    kl = KlConfig(env=body, low=low, high=high, steps=40_000, kl_coef=0.01, kl_decay=True, kl_stop=0.5)
    tuned = LowFinetuneConfig(env=body, low=low, high=high, steps=finetune_steps, env_kwargs=LIVELY)
    yield f"transfer/{body}-dsac", seed, dsac
    yield f"transfer/{body}-waypoints-kl", seed, kl
    yield f"transfer/{body}-waypoints-low-finetune", seed, tuned


def _level(family: str, seed: int) -> str:
    return str(FOLDER / family.rpartition("-")[2] / f"{family}_s{seed}")


def main(prefixes: Sequence[str] = ()) -> None:
    import torch

    from rollscope.hierarchy.training import trainer as levels

    torch.set_num_threads(1)
    for prefix in prefixes or [""]:
        for family, seed, config in runs():
            folder = FOLDER / f"{family}_s{seed}"
            finished = (folder / BEST_MODEL).exists() and not (folder / "monitor.csv").exists()
            if folder.name.startswith(prefix) and not finished:
                print(f"Training {folder.name}", flush=True)
                levels.train(config, Run(method=config.METHOD, seed=seed), folder)
                # The demo has room for one model a run, and its curves come from evaluations.npz.
                for name in (FINAL_MODEL, STATE_FILE, "monitor.csv"):
                    (folder / name).unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
