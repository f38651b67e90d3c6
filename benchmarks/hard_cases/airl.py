"""AIRL on HalfCheetah, beside its demonstrator and a random policy."""

from collections.abc import Iterator
from typing import Any

from benchmarks.hard_cases import FOLDER, FRESH, Row, print_table
from benchmarks.hard_cases._cheetah import demonstrator
from rollscope.imitation.api import load_imitator
from rollscope.training.api import train

SETTINGS: dict[str, Any] = {
    "steps": 512_000,
    "demo_episodes": 20,
    "n_envs": 16,
    "checks": 10,
    "check_episodes": 1,
}


def rows(seed: int) -> Iterator[Row]:
    (run,) = train("airl", demos=demonstrator(), out=FOLDER, seeds=[seed], **SETTINGS)
    trial = load_imitator(run).evaluate(episodes=20, seed=FRESH)
    means = {role.capitalize(): one.mean for role, one in trial.rollouts.items() if one.mean}
    yield {
        **{role: f"{mean.value:,.0f} ({mean.low:,.0f} to {mean.high:,.0f})" for role, mean in means.items()},
        "Gap closed": f"{trial.gap_closed:.0%}",
    }


if __name__ == "__main__":
    print_table(rows)
