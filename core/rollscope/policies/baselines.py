"""Policies without weights: do nothing, act at random, or call a Python function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.episode import Array
from rollscope.errors import MismatchError
from rollscope.policies.protocol import Observations, PolicyInput, PolicyOutput


def noop_action(space: Space[Any]) -> Array:
    """The first discrete action, or the continuous action nearest to zero."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.asarray(space.start)
    if isinstance(space, spaces.Box):
        return np.asarray(np.clip(0, space.low, space.high), dtype=space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, dtype=space.dtype)
    raise _unsupported(space)


def random_action(space: Space[Any], rng: np.random.Generator, legal: Array | None = None) -> Array:
    """Uniform over the space, or over the `legal` discrete actions; standard normal where unbounded."""
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start + _choose(int(space.n), rng, legal))
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        sizes = space.nvec if isinstance(space, spaces.MultiDiscrete) else np.full(space.shape, 2)
        masks = [None] * sizes.size if legal is None else np.split(legal, np.cumsum(sizes)[:-1])
        choices = [_choose(int(size), rng, mask) for size, mask in zip(sizes.flat, masks, strict=True)]
        return np.asarray(noop_action(space) + np.reshape(choices, sizes.shape), dtype=space.dtype)
    if isinstance(space, spaces.Box):
        if np.issubdtype(space.low.dtype, np.integer):
            return np.asarray(rng.integers(space.low, space.high, endpoint=True), dtype=space.dtype)
        if space.is_bounded():
            return np.asarray(rng.uniform(space.low, space.high), dtype=space.dtype)
        return np.asarray(np.clip(rng.standard_normal(space.shape), space.low, space.high), space.dtype)
    raise _unsupported(space)


class NoopPolicy:
    takes_blocks = True

    def __init__(self, space: Space[Any]) -> None:
        self._action = noop_action(space)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        return PolicyOutput(actions=np.broadcast_to(self._action, (len(step.rngs), *self._action.shape)))


class RandomPolicy:
    takes_blocks = True

    def __init__(self, space: Space[Any]) -> None:
        self._space = space
        self._padding = noop_action(space)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        actions = [self._padding if rng is None else random_action(self._space, rng) for rng in step.rngs]
        return PolicyOutput(actions=np.array(actions))


class FunctionPolicy:
    """Calls `function(observation) -> action`, one episode after another, so it may keep memory."""

    batch_size = 1

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        action = self._function(_only_row(step.observations))
        if hasattr(action, "detach"):
            action = action.detach().cpu()
        return PolicyOutput(actions=np.asarray(action)[None])


def _only_row(observations: Observations) -> Any:
    if isinstance(observations, dict):
        return {name: _only_row(values) for name, values in observations.items()}
    return observations.copy()[0]


def _choose(size: int, rng: np.random.Generator, legal: Array | None) -> int:
    return int(rng.integers(size) if legal is None else rng.choice(np.flatnonzero(legal)))


def _unsupported(space: Space[Any]) -> MismatchError:
    return MismatchError(
        f"The action space {space} is not supported. "
        "Wrap the env so that it takes Box, Discrete, MultiDiscrete or MultiBinary actions."
    )
