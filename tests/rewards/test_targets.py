"""How well the rewards extrapolate on the demo's Pendulum runs. `-s` prints the rows of docs/rewards.md."""

import numpy as np
import pytest

from data.recipe.agents import CONFIGS
from rollscope.api.agent_training import train_agents
from rollscope.api.reward_audits import audit_reward
from rollscope.api.reward_fits import fit_reward
from rollscope.api.rollouts import roll_out
from rollscope.stats.intervals import mean_interval

FRESH = 5000


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_rewards_extrapolate_and_agents_trained_on_them_beat_their_demonstrators(tmp_path, seed):
    checkpoints = sorted(roll_out(f"demo/runs/ppo/Pendulum-v1_{seed + 1}"), key=lambda one: one.mean.value)
    weaker, stronger = checkpoints[:5], checkpoints[5:]
    fresh = [roll_out(one.policy, seed=FRESH + 20 * place)[0] for place, one in enumerate(stronger)]
    demonstrators = roll_out(*(one.policy for one in weaker), seed=FRESH, episodes=100)
    best = np.array(demonstrators.best().returns)

    spearman, gain, cells = {}, {}, [str(seed), f"{best.mean():.0f}"]
    for method, sources in (("trex", weaker), ("drex", weaker[-1:])):
        reward = fit_reward(method, *sources, out=tmp_path / method, seed=seed)
        spearman[method] = audit_reward(reward, *fresh).overall.spearman
        (run,) = train_agents(
            "ppo",
            env="Pendulum-v1",
            out=tmp_path / f"on-{method}",
            seeds=[seed],
            reward=reward,
            steps=60_000,
            checkpoints=1,
            hyperparameters=CONFIGS[0].hyperparameters,
        )
        (agent,) = roll_out(run.path / "Pendulum-v1.zip", seed=FRESH, episodes=100)
        found = gain[method] = mean_interval(agent.returns - best)
        cells += [
            str(spearman[method]),
            f"{agent.mean.value:.0f} ({found.value:+.0f} ± {found.high - found.value:.0f})",
        ]
    print(f"\n| {' | '.join(cells)} |")

    assert spearman["trex"].n == spearman["drex"].n == 100
    assert spearman["trex"].value >= 0.9
    assert spearman["drex"].value >= 0.8
    assert gain["trex"].value > 0
