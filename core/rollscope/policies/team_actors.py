"""A team's actors in NumPy. Training collects experience with the very code that rollouts play."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from rollscope.envs.teams.protocol import AgentActions
from rollscope.episode import Array
from rollscope.policies.dense import run_layers

Weights = Mapping[str, Array]
# Ornstein-Uhlenbeck noise: how fast it returns to zero, and the size of each kick.
THETA, SIGMA = 0.15, 0.2
_LAYER_NORM_EPSILON = np.float32(1e-5)


class Draws(Protocol):
    """Random numbers [B, size]."""

    def normal(self, size: int) -> Array: ...

    def uniform(self, size: int) -> Array: ...


def action_size(space: AgentActions) -> int:
    return int(space.n) if isinstance(space, spaces.Discrete) else space.shape[0]


def forward(weights: Weights, inputs: Array, mask: Array | None = None) -> Array:
    """fc1, ln1, ReLU, fc2, ln2, ReLU, fc3. Mask k [B] keeps every K-th output of fc1, from the k-th."""

    def after_first(hidden: Array) -> Array:
        if mask is not None:
            hidden *= np.arange(hidden.shape[1]) % len(weights["emb.bias"]) == mask[:, None]
        return _normalised_relu(hidden, weights["ln1.weight"], weights["ln1.bias"])

    def after_second(hidden: Array) -> Array:
        return _normalised_relu(hidden, weights["ln2.weight"], weights["ln2.bias"])

    layers = (
        (weights["fc1.weight"].T, weights["fc1.bias"], after_first),
        (weights["fc2.weight"].T, weights["fc2.bias"], after_second),
        (weights["fc3.weight"].T, weights["fc3.bias"], None),
    )
    return run_layers(layers, inputs)


def _normalised_relu(hidden: Array, gain: Array, offset: Array) -> Array:
    width = hidden.shape[1]
    hidden -= hidden.sum(axis=1, keepdims=True) / width
    hidden /= np.sqrt(np.einsum("ij,ij->i", hidden, hidden) / width + _LAYER_NORM_EPSILON)[:, None]
    outputs: Array = np.maximum(hidden * gain + offset, 0)
    return outputs


def _choose(logits: Array, draws: Draws | None) -> Array:
    """The likeliest of each row, or with `draws` a sample from its softmax."""
    if draws is not None:
        logits = logits - np.log(-np.log(np.maximum(draws.uniform(logits.shape[1]), 1e-20)))
    choices: Array = logits.argmax(axis=1)
    return choices


class Move(NamedTuple):
    action: Array
    """As the env takes it."""
    code: Array
    """[B, size], as critics read it: in [-1, 1], or one-hot."""
    features: Array
    """[B, size]: the observation, or what the encoder made of it."""
    outputs: Array
    """[B, size, heads], before tanh or softmax."""
    mask: Array | None


@dataclass(frozen=True, kw_only=True)
class Actor:
    weights: Weights
    space: AgentActions
    heads: int = 1
    """A TeamReg actor has one for each agent: its own action, and its predictions of the others'."""
    own_head: int = 0
    encoder: Callable[[Array], Array] | None = None

    def move(self, observations: Array, draws: Draws | None = None, noise: Array | None = None) -> Move:
        """With `draws`, the mask and a discrete action are sampled. `noise` is added to a continuous one."""
        features = self.encoder(observations) if self.encoder else observations.reshape(len(observations), -1)
        features = features.astype(np.float32, copy=False)
        mask = None
        if "emb.bias" in self.weights:
            mask = _choose(features @ self.weights["emb.weight"].T + self.weights["emb.bias"], draws)
        outputs = forward(self.weights, features, mask).reshape(len(features), -1, self.heads)
        own = outputs[:, : action_size(self.space), self.own_head]
        if isinstance(self.space, spaces.Discrete):
            choice = _choose(own, draws)
            return Move(choice, np.eye(own.shape[1], dtype=np.float32)[choice], features, outputs, mask)
        code = np.tanh(own) if noise is None else np.clip(np.tanh(own) + noise, -1, 1).astype(np.float32)
        return Move(in_bounds(code, self.space), code, features, outputs, mask)


def in_bounds(code: Array, space: spaces.Box) -> Array:
    """From [-1, 1] to the space's own range."""
    actions: Array = code * ((space.high - space.low) / 2) + (space.high + space.low) / 2
    return actions


def explore(
    actors: Sequence[Actor], observations: Sequence[Array], draws: Draws, drift: Array | None, scale: float
) -> tuple[list[Move], Array]:
    """One exploring step, and the next state of the noise [B, all action sizes]. It starts as None or 0."""
    ends = np.cumsum([action_size(actor.space) for actor in actors])
    kicks = SIGMA * draws.normal(int(ends[-1]))
    drift = kicks if drift is None else (1 - THETA) * drift + kicks
    moves = [
        actor.move(seen, draws, scale * drift[:, end - action_size(actor.space) : end])
        for actor, seen, end in zip(actors, observations, ends, strict=True)
    ]
    return moves, drift
