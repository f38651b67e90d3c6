"""Any Python function of (s, a, s') as a reward."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.errors import MismatchError, describe_error
from rollscope.learning.episode_sets import Transitions
from rollscope.rewards.model import Reward
from rollscope.rewards.spec import Transform

RewardFunction = Callable[[Any, Any, Any], Any]
"""Takes one transition and returns a number. With the attribute `batched = True`, it takes arrays
of B transitions and returns B numbers."""


def callable_reward(
    function: RewardFunction, *, name: str | None = None, transform: Transform = "raw"
) -> Reward:
    name = name or getattr(function, "__name__", type(function).__name__)

    def features(steps: Transitions) -> Array:
        columns = [_read_only(column) for column in (steps.states, steps.actions, steps.next_states)]
        try:
            batched = getattr(function, "batched", False)
            values = function(*columns) if batched else list(map(function, *columns))
            rewards = np.asarray(values, dtype=np.float64).reshape(len(steps), 1)
        except Exception as error:
            raise MismatchError(
                f"The reward {name} failed on observations of shape {list(steps.states.shape[1:])}: "
                f"{describe_error(error)}. It must take one (state, action, next state) and return a "
                "number. If it takes whole batches, set its attribute `batched = True`."
            ) from error
        if not np.isfinite(rewards).all():
            raise MismatchError(
                f"The reward {name} returned NaN, infinity or None. It must return a finite number."
            )
        return rewards

    return Reward(name=name, features=features, head=np.array([1.0, 0.0]), transform=transform)


def _read_only(array: Array) -> Array:
    """States and next states share memory, so a function that edited one would spoil the other."""
    view = array.view()
    view.flags.writeable = False
    return view
