"""The greedy action of a plain Stable-Baselines3 MLP, in NumPy.

A low level runs at every body step, and for nets this small torch's call overhead and the unused
critic cost far more than the actor's arithmetic.
"""

from collections.abc import Iterable

import gymnasium as gym
import numpy as np
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from rollscope.envs.hierarchy.partner_views import Actor
from rollscope.episode import Array
from rollscope.policies.dense import ACTIVATIONS, Dense, run_layers

_ACTIVATIONS = {getattr(nn, name): activate for name, activate in ACTIVATIONS.items()}


def numpy_actor(network: object) -> Actor | None:
    """None for any network that is not exactly a stock PPO, A2C or SAC MLP without gSDE."""
    modules: Iterable[nn.Module]
    if type(network) is ActorCriticPolicy and not network.use_sde:
        extractor, squashed = network.pi_features_extractor, False
        modules = [*network.mlp_extractor.policy_net, network.action_net]
    elif type(network) is SACPolicy and not network.actor.use_sde:
        extractor, squashed = network.actor.features_extractor, True
        modules = [*network.actor.latent_pi, network.actor.mu]
    else:
        return None
    space = network.action_space
    if type(extractor) is not FlattenExtractor or not isinstance(space, gym.spaces.Box):
        return None
    layers: list[Dense] = []
    for module in modules:
        if type(module) is nn.Linear:
            layers.append(
                (np.ascontiguousarray(module.weight.detach().numpy().T), module.bias.detach().numpy(), None)
            )
        elif type(module) in _ACTIVATIONS:
            layers[-1] = (*layers[-1][:2], _ACTIVATIONS[type(module)])
        else:
            return None
    low, high = space.low, space.high
    middle, half_range = (high + low) / 2, (high - low) / 2

    def act(values: Array) -> Array:
        values = run_layers(layers, values)
        actions: Array = (
            middle + half_range * np.tanh(values) if squashed else np.minimum(np.maximum(values, low), high)
        )
        return actions

    return act
