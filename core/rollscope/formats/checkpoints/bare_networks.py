"""Describes an agent whose file holds weights and nothing else."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.plan import Fact
from rollscope.policies.layers import Network, Shapes, describe_layers, input_shape

_DISCRETE_HEADS = ("categorical", "action_values")
_HEADS = {
    "categorical": "a softmax over discrete actions",
    "gaussian": "a Gaussian with a learned spread, clipped to the action space",
    "squashed_gaussian": "a Gaussian passed through tanh and scaled to the action space",
    "tanh": "tanh, scaled to the action space",
    "beta": "a Beta distribution, scaled to the action space",
    "action_values": "one value for each discrete action",
    "plain": "the scores of discrete actions, or continuous actions clipped to the action space",
}


def check_connected(network: Network, shapes: Shapes) -> None:
    """Raises `ValueError` unless every part takes what the part before it gives."""
    inputs, outputs = input_shape(network.to_actions, shapes), shapes[network.actor[-1].weight][0]
    if network.critic and input_shape(network.trunk + network.critic, shapes) != inputs:
        raise ValueError("its actor and its critic take different inputs")
    if network.log_deviation and math.prod(shapes[network.log_deviation]) not in (1, outputs):
        raise ValueError(f"{network.log_deviation} does not have one number for each action")
    for layer in filter(None, (network.deviation_layer, network.beta_layer)):
        if shapes[layer.weight] != shapes[network.actor[-1].weight]:
            raise ValueError(f"{layer.weight} does not have one output for each action")
    each = math.prod(shapes[network.atoms]) if network.atoms else network.per_action
    if not each or outputs % each or network.per_action not in (1, each):
        raise ValueError("its outputs are not a whole number of distributions")
    if math.prod(inputs) > 2**24 or outputs > 2**24:
        raise ValueError("it declares more inputs or outputs than any env has")


def describe_sizes(network: Network, shapes: Shapes) -> str:
    inputs = "×".join(map(str, input_shape(network.to_actions, shapes)))
    kinds = {"plain": "outputs", **dict.fromkeys(_DISCRETE_HEADS, "discrete actions")}
    kind = kinds.get(network.head, "continuous actions")
    return f"It takes {inputs} inputs and gives {network.output_size(shapes)} {kind}."


def bare_agent(
    kind: str, files: Mapping[str, Path], network: Network, shapes: Shapes, *, guessed: bool
) -> SavedAgent:
    """`guessed` says that the layers were inferred, and that the activations and the head are still open."""
    inputs, size = input_shape(network.to_actions, shapes), network.output_size(shapes)
    discrete: tuple[Space, ...] = (spaces.Discrete(size),)
    continuous: tuple[Space, ...] = (spaces.Box(-np.inf, np.inf, (size,)),)
    actions = discrete if network.head in _DISCRETE_HEADS else continuous
    # Names that suggest discrete actions are also given to continuous actors with no spread.
    is_surely_discrete = (
        network.atoms or network.per_action > 1 or (network.critic and network.head == "action_values")
    )
    if network.head == "plain" or (guessed and network.head in _DISCRETE_HEADS and not is_surely_discrete):
        actions = discrete + continuous
    if network.may_end_in_spreads:
        actions += (spaces.Box(-np.inf, np.inf, (size // 2,)),)
    source = f"the names and shapes in {files['weights'].name}"
    parts = {"Shared layers": network.trunk, "Actor": network.actor, "Critic": network.critic}
    if guessed:
        parts = {
            name: tuple(replace(one, activation=None) for one in layers) for name, layers in parts.items()
        }
    lines = {name: describe_layers(layers, shapes) for name, layers in parts.items() if layers}
    if not guessed:
        lines["Output"] = _HEADS[network.head]
    return SavedAgent(
        kind=kind,
        files=files,
        options={"network": asdict(network)},
        observation_space=spaces.Box(-np.inf, np.inf, inputs),
        action_spaces=actions,
        sizes_only=True,
        facts=tuple(
            Fact(section="Network", name=name, value=value, source=source, guessed=guessed)
            for name, value in lines.items()
        ),
    )
