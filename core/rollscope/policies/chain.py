"""A network whose every step is known from its trainer's config, recurrent ones too, run in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from gymnasium import spaces
from scipy import special

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.policies import distributions
from rollscope.policies.distributions import Choice
from rollscope.policies.protocol import PolicyInput, PolicyOutput

Step = Callable[[Array], Array]
"""From [B, in] to [B, out]."""


def _elu(values: Array, alpha: float = 1.0) -> Array:
    return np.where(values > 0, values, alpha * np.expm1(np.minimum(values, 0)))


ACTIVATIONS: dict[str, Step] = {
    "identity": lambda values: values,
    "relu": lambda values: np.maximum(values, 0),
    "leaky_relu": lambda values: np.maximum(values, 0.01 * values),
    "elu": _elu,
    "selu": lambda values: 1.0507009873554805 * _elu(values, 1.6732632423543772),
    "tanh": np.tanh,
    "sigmoid": special.expit,
    "softplus": lambda values: np.logaddexp(values, 0),
    "silu": lambda values: values * special.expit(values),
    "mish": lambda values: values * np.tanh(np.logaddexp(values, 0)),
    "gelu": lambda values: values * special.ndtr(values),
    "gelu_tanh": lambda values: values * special.expit(1.5957691216057308 * (values + 0.044715 * values**3)),
}


def in_turn(*steps: Step) -> Step:
    def run(values: Array) -> Array:
        for step in steps:
            values = step(values)
        return values

    return run


@dataclass(frozen=True)
class Memory:
    """One layer of torch's LSTM or GRU, which have four and three gates."""

    from_input: Step
    from_hidden: Step
    size: int

    def advance(self, values: Array, state: Array) -> Array:
        """`state` is [2, B, size]: the layer's output, and an LSTM's cell."""
        new, old = self.from_input(values), self.from_hidden(state[0])
        if new.shape[1] == 4 * self.size:
            write, keep, content, show = np.split(new + old, 4, axis=1)
            cell = special.expit(keep) * state[1] + special.expit(write) * np.tanh(content)
            return np.stack([special.expit(show) * np.tanh(cell), cell])
        reset, keep, _ = np.split(special.expit(new + old), 3, axis=1)
        content = np.tanh(new[:, -self.size :] + reset * old[:, -self.size :])
        return np.stack([(1 - keep) * content + keep * state[0], state[1]])


@dataclass(frozen=True)
class Discrete:
    output: Step
    are_values: bool = False
    """Or else logits."""

    def choose(self, features: Array, space: Space, step: PolicyInput) -> Choice:
        scores = self.output(features)
        if self.are_values:
            return distributions.epsilon_greedy(scores, 0.0, step)
        if isinstance(space, spaces.MultiDiscrete):
            return distributions.multi_categorical(scores, space.nvec, step)
        if isinstance(space, spaces.MultiBinary):
            return distributions.bernoulli(scores, step)
        return distributions.categorical(scores, step)


@dataclass(frozen=True)
class Continuous:
    output: Step
    deviation: Step | None = None
    """Of a Gaussian around the output. Both are given the features."""
    squash: Literal["never", "always", "sampled"] = "never"
    """When tanh comes after the noise."""
    scale: Step | Literal["bounds"] = ACTIVATIONS["identity"]
    """To the env's units. `bounds` stretches [-1, 1] to the env's."""

    def choose(self, features: Array, space: Space, step: PolicyInput) -> Choice:
        assert isinstance(space, spaces.Box)
        choice: Choice = (self.output(features), {})
        if self.deviation is not None:
            choice = distributions.gaussian(choice[0], self.deviation(features), step)
        actions, signals = choice
        if self.squash == "always" or (self.squash == "sampled" and not step.greedy):
            actions = np.tanh(actions)
        if self.scale != "bounds":
            actions = self.scale(actions)
        elif space.is_bounded():
            actions = distributions.from_unit_box(actions.clip(-1, 1), space)
        return actions, signals


@dataclass(frozen=True)
class Chain:
    inputs: int
    steps: Sequence[Step | Memory]
    """From an observation to the features."""
    heads: Sequence[Discrete | Continuous]
    """One of each kind, where only the env tells which the last layer is."""
    divides_bytes: bool = False
    """Observations of type uint8, such as Atari's RAM, are divided by 255."""

    def features(self, values: Array, starts: Array, past: Sequence[Array] = ()) -> tuple[Array, list[Array]]:
        """With the next state of each `Memory`."""
        states: list[Array] = []
        for step in self.steps:
            if isinstance(step, Memory):
                blank = np.zeros((2, len(values), step.size), np.float32)
                state = np.where(starts[:, None], blank, past[len(states)]) if past else blank
                states.append(step.advance(values, state))
                values = states[-1][0]
            else:
                values = step(values)
        return values, states

    def action_spaces(self) -> tuple[Space, ...]:
        """Sizes only. It runs every step once, so it raises `ValueError` if they do not connect."""
        features = self.features(np.zeros((1, self.inputs), np.float32), np.ones(1, bool))[0]
        found: list[Space] = []
        for head in self.heads:
            outputs = head.output(features)
            if isinstance(head, Discrete):
                found.append(spaces.Discrete(outputs.shape[1]))
                continue
            for part, given in ((head.deviation, features), (head.scale, outputs)):
                if callable(part):
                    np.broadcast_to(part(given), outputs.shape)
            found.append(spaces.Box(-np.inf, np.inf, outputs.shape[1:]))
        return tuple(found)


class ChainPolicy:
    def __init__(self, chain: Chain, observations: Space, actions: Space) -> None:
        self._chain, self._observations, self._actions = chain, observations, actions
        is_box = isinstance(actions, spaces.Box)
        self._head = next(head for head in chain.heads if isinstance(head, Continuous) == is_box)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        seen, space, rows = step.observations, self._observations, len(step.starts)
        if isinstance(seen, dict):
            assert isinstance(space, spaces.Dict)
            seen = np.concatenate([seen[key].reshape(rows, -1) for key in space], axis=1)
        elif isinstance(space, spaces.Discrete) and space.n == self._chain.inputs:
            seen = seen[:, None] == space.start + np.arange(space.n)
        inputs = seen.reshape(rows, -1).astype(np.float32)
        if self._chain.divides_bytes and seen.dtype == np.uint8:
            inputs /= 255
        features, state = self._chain.features(inputs, step.starts, step.state or ())
        actions, signals = self._head.choose(features, self._actions, step)
        return PolicyOutput(
            actions=distributions.inside(actions, self._actions), signals=signals, state=state
        )
