"""Checkpoints of levels whose weights are set by hand."""

from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO

from tests.formats.checkpoints.agents import SpacesOnly

MODULE = str(Path(__file__).with_name("own_envs.py"))
EYE, MOTORS = np.eye(2), spaces.Box(-1, 1, (2,))


def linear(layer, weight):
    with torch.no_grad():
        layer.weight.copy_(torch.tensor(np.array(weight)))
        layer.bias.zero_()
    return layer


def box(size, bound=np.inf):
    return spaces.Box(-bound, bound, (size,))


def save_ppo(path, observations, actions, weight):
    model = PPO("MlpPolicy", SpacesOnly(observations, actions), policy_kwargs={"net_arch": []}, n_steps=64)
    linear(model.policy.action_net, weight)
    path.parent.mkdir(exist_ok=True)
    model.save(path)
    return model
