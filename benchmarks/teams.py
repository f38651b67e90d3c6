"""World-steps per CPU second: batched `spread` against mpe2's `simple_spread`, both with three agents.

A world-step is physics, rewards and every agent's observation. Resets count, at one per 100 steps.
"""

import time

import numpy as np
from mpe2 import simple_spread_v4

from rollscope.envs.teams.catalog import make_team_batch, team_env

EPISODE = 100
WORLDS = (1, 32, 256, 1024)
TARGET, TARGET_WORLDS = 100, 256
REPEATS = 3


def mpe2_rate(episodes: int = 20) -> float:
    env = simple_spread_v4.parallel_env(N=3, max_cycles=EPISODE, continuous_actions=True)
    actions = np.random.default_rng(0).random((EPISODE, 3, 5), dtype=np.float32)
    start = time.process_time()
    for seed in range(episodes):
        env.reset(seed=seed)
        for joint in actions:
            env.step(dict(zip(env.agents, joint, strict=True)))
    return episodes * EPISODE / (time.process_time() - start)


def batched_rate(worlds: int, episodes: int = 10) -> float:
    batch = make_team_batch(team_env("spread", {"use_dense_rewards": True}), worlds)
    rng, active = np.random.default_rng(0), np.ones(worlds, dtype=bool)
    actions = rng.uniform(-1, 1, (EPISODE, 3, worlds, 2)).astype(np.float32)
    start = time.process_time()
    for episode in range(episodes):
        for row in range(worlds):
            batch.reset(row, np.random.default_rng([episode, row]))
        for joint in actions:
            batch.step(list(joint), active)
            batch.observe()
    return episodes * EPISODE * worlds / (time.process_time() - start)


def main() -> None:
    baseline = max(mpe2_rate() for _ in range(REPEATS))
    rates = {worlds: max(batched_rate(worlds) for _ in range(REPEATS)) for worlds in WORLDS}
    print(f"mpe2 simple_spread   {baseline:>12,.0f} world-steps/s")
    for worlds, rate in rates.items():
        print(f"spread, {worlds:>4} at once {rate:>12,.0f} world-steps/s  {rate / baseline:>6.1f}x")
    ratio = rates[TARGET_WORLDS] / baseline
    print(f"With {TARGET_WORLDS} worlds: {ratio:.0f}x (target {TARGET}x)")
    raise SystemExit(ratio < TARGET)


if __name__ == "__main__":
    main()
