"""The greedy action of a plain Stable-Baselines3 MLP, in NumPy.

A low level runs at every body step, and for nets this small torch's call overhead and the unused
critic cost far more than the actor's arithmetic.
"""

from collections.abc import Callable, Iterable

import gymnasium as gym
import numpy as np
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from rollscope.envs.hierarchy.high_view import Actor
from rollscope.episode import Array

_ACTIVATIONS: dict[type, Callable[[Array], Array]] = {nn.Tanh: np.tanh, nn.ReLU: lambda x: np.maximum(x, 0)}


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
    layers = [
        _dense(module) if type(module) is nn.Linear else _ACTIVATIONS.get(type(module)) for module in modules
    ]
    space = network.action_space
    if type(extractor) is not FlattenExtractor or None in layers or not isinstance(space, gym.spaces.Box):
        return None
    steps, low, high = list(filter(None, layers)), space.low, space.high
    middle, half_range = (high + low) / 2, (high - low) / 2

    def act(values: Array) -> Array:
        for step in steps:
            values = step(values)
        actions: Array = (
            middle + half_range * np.tanh(values) if squashed else np.minimum(np.maximum(values, low), high)
        )
        return actions

    return act


def _dense(layer: nn.Linear) -> Callable[[Array], Array]:
    weight, bias = np.ascontiguousarray(layer.weight.detach().numpy().T), layer.bias.detach().numpy()
    return lambda values: values @ weight + bias
