import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from rollscope.policies.numpy_actor import numpy_actor

OBSERVATIONS = gym.spaces.Box(-np.inf, np.inf, (3,))
ACTIONS = gym.spaces.Box(np.float32([-0.002, 1]), np.float32([0.002, 5]))


@pytest.mark.parametrize("policy_class", [ActorCriticPolicy, SACPolicy])
@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU])
def test_it_gives_what_predict_gives(policy_class, activation):
    network = policy_class(OBSERVATIONS, ACTIONS, lambda _: 0.1, net_arch=[5, 4], activation_fn=activation)
    observations = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    expected = network.predict(observations, deterministic=True)[0]
    assert numpy_actor(network)(observations) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("policy_class", [ActorCriticPolicy, SACPolicy])
@pytest.mark.parametrize("options", [{"activation_fn": nn.ELU}, {"use_sde": True}])
def test_other_networks_are_left_to_torch(policy_class, options):
    assert numpy_actor(policy_class(OBSERVATIONS, ACTIONS, lambda _: 0.1, net_arch=[4], **options)) is None
