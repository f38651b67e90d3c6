"""PPO on a D-REX reward, against the half-trained HalfCheetah whose episodes that reward came from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.hard_cases import FOLDER, FRESH, Row, print_table
from benchmarks.hard_cases._cheetah import ENV, PPO, demonstrator
from rollscope.rewards.api.models import fit_reward
from rollscope.rollouts.api import roll_out
from rollscope.stats.intervals import mean_interval
from rollscope.training.api import train

DEMONSTRATOR_STEP = 153_600
# The clone soon turns over under slight noise. Long episodes would rank lying there above all heavier noise.
NOISY: dict[str, Any] = {"max_steps": 60, "episodes_per_level": 20}
STEPS = 204_800
EPISODES = 20


def rows(seed: int) -> Iterator[Row]:
    teacher, out = demonstrator(DEMONSTRATOR_STEP), FOLDER / "drex"
    (shown,) = roll_out(teacher, episodes=10, seed=10 * seed)
    if not (reward := out / f"seed{seed}.reward").exists():
        out.mkdir(parents=True, exist_ok=True)
        fit_reward("drex", shown, out=reward, seed=seed, **NOISY)
    # The paper's control cost for this task. Episodes never end early, so the mean may be taken off.
    paid = {"reward": reward, "control_cost": 0.1, "reward_normalise": "standardise"}
    (run,) = train("ppo", out=out, seeds=[seed], **PPO | paid | {"steps": STEPS})
    before, after = (
        np.array(roll_out(policy, episodes=EPISODES, seed=FRESH)[0].returns)
        for policy in (teacher, run.path / f"{ENV}.zip")
    )
    gain = mean_interval(after - before)
    yield {
        "Demonstrator": f"{before.mean():,.0f}",
        "Best demonstration": f"{max(shown.returns):,.0f}",
        "PPO on D-REX": f"{after.mean():,.0f}",
        "Paired gain": f"{gain.value:+,.0f} ({gain.low:,.0f} to {gain.high:,.0f})",
    }


if __name__ == "__main__":
    print_table(rows)
