"""Env steps a second: Rollscope on two workers, beside `evaluate_policy` and the bare simulator.

    python -m benchmarks.rollouts [CartPole Pendulum HalfCheetah Breakout] [--seconds 10]

It needs RL Zoo's agents in `ROLLSCOPE_CORPUS`, as the tests do, and `make breakout`. EnvPool is timed
where it is installed.
"""

import argparse
import importlib.util
import itertools
import math
import os
import time
import warnings
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks._stock_evaluation import envpool_rate, stock_rate
from data.recipe import breakout
from data.recipe.scratch import scratch_workspace
from rollscope.envs.atari import is_atari
from rollscope.envs.factory import make_base_env
from rollscope.episode import Episode
from rollscope.progress import no_progress
from rollscope.rollouts.api import roll_out
from rollscope.rollouts.results import Rollout
from rollscope.specs import RolloutSpec

WORKERS = 2
ZOO = Path(os.environ.get("ROLLSCOPE_CORPUS", Path(__file__).parents[2] / "shared/data")) / "zoo/ppo"
_TRIAL_SHARE = 0.08
_ATARI_FRAME_SKIP = 4


class Case(NamedTuple):
    agent: Path
    vector_sizes: tuple[int, ...]


CASES = {
    "CartPole": Case(ZOO / "CartPole-v1_1/CartPole-v1.zip", (32, 128, 512)),
    "Pendulum": Case(ZOO / "Pendulum-v1_1/Pendulum-v1.zip", (32, 128, 512)),
    "HalfCheetah": Case(ZOO / "HalfCheetah-v3_1/HalfCheetah-v3.zip", (16, 32, 64)),
    "Breakout": Case(breakout.FOLDER / f"{breakout.ENV_ID}.zip", (4, 8, 16)),
}
PROCESS_COUNTS = (2, 8)


class Ours(NamedTuple):
    rate: float
    start_up: float
    episodes: int
    seconds: float
    spec: RolloutSpec
    example: Episode


def our_rate(agent: Path, seconds: float) -> Ours:
    """From the request to the last stored episode. Requests grow until one lasts long enough."""

    def timed(episodes: int, seed: int, max_steps: int | None = None) -> tuple[Rollout, float]:
        start = time.perf_counter()
        [rollout] = roll_out(
            agent,
            episodes=episodes,
            seed=seed,
            max_steps=max_steps,
            workers=WORKERS,
            progress=no_progress,
        )
        assert rollout.error is None and len(rollout.lengths) == episodes, rollout.error
        return rollout, time.perf_counter() - start

    with scratch_workspace():
        start_up = timed(40, 0, max_steps=1)[1]
        episodes, seed = 20, 0
        while True:
            rollout, took = timed(episodes, seed)
            if took >= seconds:
                break
            seed += episodes
            episodes = math.ceil(episodes * min(1.25 * seconds / took, 1 / took if took < 0.5 else math.inf))
        assert rollout.record.spec is not None
        rate = sum(rollout.lengths) / took
        return Ours(rate, start_up, episodes, took, rollout.record.spec, rollout.episode(seed))


def best_stock_rate(
    spec: RolloutSpec, sizes: tuple[int, ...], seconds: float, processes: bool
) -> tuple[float, int]:
    best = max(sizes, key=lambda size: stock_rate(spec, size, _TRIAL_SHARE * seconds, processes=processes))
    return stock_rate(spec, best, seconds, processes=processes), best


def against_envpool(ours: Ours, sizes: tuple[int, ...], seconds: float) -> str:
    if importlib.util.find_spec("envpool") is None:
        return "not installed"
    wider = (*sizes, 4 * sizes[-1])
    best = max(wider, key=lambda size: envpool_rate(ours.spec, size, _TRIAL_SHARE * seconds, WORKERS))
    rate = envpool_rate(ours.spec, best, seconds / 2, WORKERS)
    return f"{ours.rate / rate:.2f}x {rate:,.0f} ({best} envs)"


def bare_rate(spec: RolloutSpec, example: Episode, seconds: float) -> float:
    """Gymnasium's env alone on one core, given the agent's actions."""
    frames = _ATARI_FRAME_SKIP if is_atari(spec.env.id) else 1
    actions = list(example.actions) if example.actions.ndim > 1 else example.actions.tolist()
    with closing(make_base_env(spec.env)) as env:
        env.reset(seed=example.seed)
        start, steps = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            for action in itertools.chain.from_iterable(itertools.repeat(one, frames) for one in actions):
                steps += 1
                if any(env.step(action)[2:4]):
                    break
            env.reset(seed=example.seed if frames == 1 else None)
        return steps / frames / (time.perf_counter() - start)


def measure(name: str, case: Case, seconds: float) -> list[str]:
    ours = our_rate(case.agent, seconds)
    one = stock_rate(ours.spec, 1, seconds)
    vector, size = best_stock_rate(ours.spec, case.vector_sizes, seconds, processes=False)
    forked, count = best_stock_rate(ours.spec, PROCESS_COUNTS, seconds / 2, processes=True)
    bare = bare_rate(ours.spec, ours.example, seconds / 5)
    return [
        name,
        f"{ours.rate:,.0f} ({ours.episodes:,} episodes in {ours.seconds:.0f} s)",
        f"**{ours.rate / one:.1f}x** {one:,.0f}",
        f"**{ours.rate / vector:.1f}x** {vector:,.0f} ({size} envs)",
        f"{ours.rate / forked:.1f}x {forked:,.0f} ({count} envs)",
        against_envpool(ours, case.vector_sizes, seconds),
        f"{ours.rate / WORKERS / bare:.0%} of {WORKERS} x {bare:,.0f}",
        f"{ours.start_up:.1f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.envs) - set(CASES):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(CASES)}")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| steps a second | Rollscope | one env | best `DummyVecEnv` | best `SubprocVecEnv` ", end="")
    print("| best EnvPool | bare simulator | start-up |\n|---|---|---|---|---|---|---|---|")
    for name in arguments.envs or CASES:
        if CASES[name].agent.exists():
            print(f"| {' | '.join(measure(name, CASES[name], arguments.seconds))} |", flush=True)
        else:
            print(f"| {name} | not run: {CASES[name].agent} is missing |")


if __name__ == "__main__":
    main()
