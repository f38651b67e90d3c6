import gymnasium as gym
import numpy as np
import pytest

from rollscope.engine.running import run_episodes
from rollscope.envs.batch import Outcome, SingleEnv, unbounded_box
from rollscope.policies.baselines import RandomPolicy
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec, WrapperSpec


class Bids:
    """Two agents each bid 0, 1 or 2, and are paid their bid."""

    has_success = False
    observation_space = unbounded_box(1)
    action_space = gym.spaces.MultiDiscrete([3, 3])

    def __init__(self, count):
        self.count = count

    def reset(self, row, rng):
        pass

    def observe(self):
        return np.zeros((self.count, 1), np.float32)

    def step(self, actions, active):
        self._paid = actions.astype(np.float32)
        return Outcome(actions.mean(axis=1), *np.zeros((2, self.count), bool))

    def get_signals(self):
        return {"agent_rewards": self._paid}


class BidsEnv(SingleEnv):
    def make_batch(self, count):
        return Bids(count)


@pytest.mark.parametrize("wrappers", [(), (WrapperSpec(name="flatten"),)], ids=["as arrays", "one by one"])
def test_an_envs_own_signals_are_stored_step_by_step(wrappers, monkeypatch):
    registration = gym.envs.registration.EnvSpec("Bids-v0", BidsEnv, max_episode_steps=7)
    monkeypatch.setitem(gym.registry, "Bids-v0", registration)
    spec = RolloutSpec(
        policy=PolicySpec(kind="test"), env=EnvSpec(id="Bids-v0", wrappers=wrappers), max_steps=9
    )
    for episode in run_episodes(RandomPolicy(Bids.action_space), spec, range(20)):
        assert episode.actions.shape == (7, 2) and episode.actions.any()
        assert episode.signals["agent_rewards"].tolist() == episode.actions.tolist()
        assert episode.success is None
