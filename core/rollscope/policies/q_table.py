"""Acts greedily on a table of action values."""

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.policies import distributions
from rollscope.policies.protocol import PolicyInput, PolicyOutput


def state_counts(space: Space) -> tuple[int, ...] | None:
    """How many values each part of an observation has; None unless each counts up from 0."""
    if isinstance(space, spaces.MultiDiscrete) and not space.start.any():
        return tuple(space.nvec.ravel().tolist())
    parts = space.spaces if isinstance(space, spaces.Tuple) else (space,)
    counts = tuple(int(part.n) for part in parts if isinstance(part, spaces.Discrete) and not part.start)
    return counts if len(counts) == len(parts) else None


class TablePolicy:
    """Ties go to the first action, as under `argmax`. A state beyond the table has values of zero."""

    takes_blocks = True

    def __init__(self, values: Array, observations: Space, actions: Space) -> None:
        counts = (*(state_counts(observations) or ()), values.shape[-1])
        self._values = np.pad(values, [(0, n - own) for n, own in zip(counts, values.shape, strict=True)])
        self._actions = actions

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        seen = np.asarray(step.observations)
        if seen.dtype == object:  # Tuples, and a number on each row of padding.
            seen = np.array([np.broadcast_to(one or 0, self._values.ndim - 1) for one in seen])
        states = seen.astype(np.int64).reshape(len(seen), -1)
        indices, signals = distributions.epsilon_greedy(self._values[tuple(states.T)], 0.0, step)
        return PolicyOutput(actions=distributions.inside(indices, self._actions), signals=signals)
