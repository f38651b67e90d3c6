"""Trains the demo's hierarchy levels. Arguments pick runs by the start of their names."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from rollscope.files import DEMO_FOLDER
from rollscope.formats.hierarchy_runs.level import BEST_MODEL, FINAL_MODEL
from rollscope.training.level_config import LevelConfig
from rollscope.training.level_plan import plan_level

FOLDER = DEMO_FOLDER / "hierarchy"
SEEDS = (0, 1, 2)
# At the usual 0.5, every body dawdles to save effort.
LIVELY = {"action_penalty": 0.1}


def runs() -> Iterator[tuple[Path, LevelConfig]]:
    """In an order in which every run comes after its partners."""
    for seed in SEEDS:
        low = partial(LevelConfig, method="low", seed=seed, env_kwargs=LIVELY)
        yield FOLDER / f"low/point-low_s{seed}", low(body="point", steps=150_000)
        # SAC, with DSAC's budget, so that the discriminator is the only difference between the two.
        yield FOLDER / f"low/car-low_s{seed}", low(body="car", algorithm="sac", steps=150_000)
        high = partial(LevelConfig, method="high", seed=seed, body="point", low=_level("point-low", seed))
        yield FOLDER / f"high/point-maze-high_s{seed}", high(task="maze", steps=80_000)
        yield FOLDER / f"high/point-waypoints-high_s{seed}", high(task="waypoints", steps=60_000)
    yield FOLDER / "low/ant-low_s0", LevelConfig(method="low", body="ant", steps=2_000_000, env_kwargs=LIVELY)
    for seed in SEEDS:
        yield from _transfer("car", seed, dsac_steps=150_000, finetune_steps=80_000)
        scratch = partial(LevelConfig, seed=seed, body="car", task="waypoints")
        yield (
            FOLDER / f"transfer/car-waypoints-high_s{seed}",
            scratch(method="high", low=_level("car-low", seed), steps=60_000),
        )
        yield FOLDER / f"transfer/car-waypoints-flat_s{seed}", scratch(method="flat", steps=800_000)
    yield from _transfer("ant", 0, dsac_steps=400_000, finetune_steps=500_000)


def _transfer(
    body: str, seed: int, dsac_steps: int, finetune_steps: int
) -> Iterator[tuple[Path, LevelConfig]]:
    config = partial(LevelConfig, body=body, seed=seed)
    pair = partial(config, low=_level(f"{body}-low", seed), high=_level("point-waypoints-high", seed))
    yield (
        FOLDER / f"transfer/{body}-dsac_s{seed}",
        config(
            method="dsac",
            expert=_level("point-low", seed),
            steps=dsac_steps,
            env_kwargs=LIVELY,
            discrim_decay=True,
        ),
    )
    yield (
        FOLDER / f"transfer/{body}-waypoints-kl_s{seed}",
        pair(method="kl", steps=40_000, kl_coef=0.01, kl_decay=True, kl_stop=0.5),
    )
    yield (
        FOLDER / f"transfer/{body}-waypoints-low-finetune_s{seed}",
        pair(method="low-finetune", steps=finetune_steps, env_kwargs=LIVELY),
    )


def _level(family: str, seed: int) -> str:
    return str(FOLDER / family.rpartition("-")[2] / f"{family}_s{seed}")


def main(prefixes: Sequence[str] = ()) -> None:
    import torch

    from rollscope.training.levels import train_level

    torch.set_num_threads(1)
    for prefix in prefixes or [""]:
        for folder, config in runs():
            finished = (folder / BEST_MODEL).exists() and not (folder / "monitor.csv").exists()
            if folder.name.startswith(prefix) and not finished:
                print(f"Training {folder.name}", flush=True)
                train_level(plan_level(config), folder)
                # The demo has room for one model a run, and its curves come from evaluations.npz.
                (folder / FINAL_MODEL).unlink()
                (folder / "monitor.csv").unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
