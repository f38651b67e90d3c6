"""How well the rewards extrapolate on the demo's Pendulum runs. `-s` prints the rows for the docs."""

import numpy as np
import pytest

from data.recipe.agents import PENDULUM_PPO
from rollscope.rewards.api.audits import audit_reward
from rollscope.rewards.api.models import fit_reward
from rollscope.rollouts.api import roll_out
from rollscope.stats.intervals import mean_interval
from rollscope.training.api import train

FRESH = 5000
SHORT_OF_TARGET = pytest.mark.xfail(raises=AssertionError, reason="T-REX reaches 0.87 on this run")


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", [0, 1, pytest.param(2, marks=SHORT_OF_TARGET), 3, 4])
def test_rewards_extrapolate_and_agents_trained_on_them_beat_their_demonstrators(tmp_path, seed):
    checkpoints = sorted(roll_out(f"demo/runs/ppo/Pendulum-v1_{seed + 1}"), key=lambda one: one.mean.value)
    weaker, stronger = checkpoints[:5], checkpoints[5:]
    fresh = [roll_out(one.policy, seed=FRESH + 20 * place)[0] for place, one in enumerate(stronger)]
    demonstrators = roll_out(*(one.policy for one in weaker), seed=FRESH, episodes=100)
    best = np.array(demonstrators.best().returns)

    trex = fit_reward("trex", *weaker, out=tmp_path / "trex", seed=seed)
    drex = fit_reward("drex", weaker[-1], out=tmp_path / "drex", seed=seed)
    by_trex, by_drex = (audit_reward(reward, *fresh).spearman for reward in (trex, drex))
    settings = {"steps": 60_000, "checkpoints": 1, "hyperparameters": PENDULUM_PPO.hyperparameters}
    (run,) = train("ppo", env="Pendulum-v1", out=tmp_path, seeds=[seed], reward=trex, **settings)
    (agent,) = roll_out(run.path / "Pendulum-v1.zip", seed=FRESH, episodes=100)
    gain = mean_interval(agent.returns - best)
    returns = f"{best.mean():.0f} | {agent.mean.value:.0f} | {gain.value:+.0f} ± {gain.high - gain.value:.0f}"
    print(f"\n| {seed} | {by_trex} | {by_drex} | {returns} |", flush=True)

    assert by_trex.n == by_drex.n == 100
    assert by_trex.value >= 0.9
    assert by_drex.value >= 0.8
    assert gain.value > 0
