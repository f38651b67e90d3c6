"""How T-REX and Bayesian REX rank unseen games of Breakout, beside those games' length."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.hard_cases import FOLDER, FRESH, Row, print_table
from data.recipe import breakout as agent
from rollscope.rewards.api.audits import audit_reward
from rollscope.rewards.api.models import fit_reward
from rollscope.rewards.options import Method
from rollscope.rollouts.api import roll_out
from rollscope.stats.correlation import spearman

# A tenth and a twentieth of the default updates, which take hours on a CPU, with larger steps.
FITS: dict[Method, dict[str, Any]] = {
    "trex": {"updates": 3000, "learning_rate": 3e-4},
    "brex": {"updates": 1500, "learning_rate": 3e-4},
}
*WEAKER, STRONGER = (agent.FOLDER / f"rl_model_{step}_steps.zip" for step in (4000, 8000, 12_000, 20_000))
SHOWN, UNSEEN = 8, 12
"""Games of each checkpoint."""
CAP = 4000
OPENING = 300
"""Over this many first steps, all games that get so far are equally long."""


def rows(seed: int) -> Iterator[Row]:
    shown = roll_out(*WEAKER, episodes=SHOWN, seed=SHOWN * seed, mode="sample", max_steps=CAP)
    unseen = roll_out(*WEAKER, STRONGER, episodes=UNSEEN, seed=FRESH, mode="sample", max_steps=CAP)
    for method, settings in FITS.items():
        if not (reward := FOLDER / "breakout" / f"{method}-seed{seed}.reward").exists():
            reward.parent.mkdir(parents=True, exist_ok=True)
            fit_reward(method, shown, out=reward, seed=seed, **settings)
        audit = audit_reward(reward, unseen).details
        squashed = np.array([expit(game.score.rewards).sum() for game in audit.episodes])
        openings = np.array(
            [
                (game.score.rewards[:OPENING].sum(), game.true_rewards[:OPENING].sum())
                for game in audit.episodes
                if game.length >= OPENING and game.true_rewards is not None
            ]
        )
        correlations = {
            "Length alone": audit.length_spearman,
            "Raw sums": audit.overall.spearman,
            "Sigmoid sums": spearman(squashed, audit.true),
            "Mean of a step": spearman(audit.predicted / audit.lengths, audit.true),
            "Raw, length controlled for": audit.partial_spearman,
            f"First {OPENING} steps": spearman(*openings.T),
        }
        yield {
            "Method": method,
            "Best demonstration": f"{max(max(one.returns) for one in shown):.0f}",
            **{name: one.brief for name, one in correlations.items()},
        }


if __name__ == "__main__":
    if not STRONGER.exists():
        agent.main()
    print_table(rows)
