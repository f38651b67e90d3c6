"""An env that is only a pair of spaces. A level of a hierarchy is planned on it, and fed through it."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space, rebuild_space
from rollscope.specs import Json

STAND_IN = "rollscope/StandIn-v0"
"""It can be looked up, and is in no list of envs."""


class StandIn(gym.Env[Any, Any]):
    """Shows the `observation` that it is handed, and keeps the `action` that it is given."""

    def __init__(self, described: Json | None = None, **_of_training: Any) -> None:
        """`described` is from `described_spaces`. A run's config may add the arguments of its own env."""
        self.observation_space, self.action_space = (
            rebuild_space(described[side], _read) if described else spaces.Discrete(1)
            for side in ("observations", "actions")
        )
        self.observation: Any = None
        self.action: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.observation, {}

    def step(self, action: Any) -> Any:
        self.action = action
        return self.observation, 0.0, False, False, {}


def described_spaces(observations: Space, actions: Space) -> dict[str, Any]:
    """The arguments of a `StandIn`, in JSON."""
    return {"described": {"observations": _describe(observations), "actions": _describe(actions)}}


def _describe(space: Any) -> dict[str, Any]:
    fields: dict[str, Any]
    if isinstance(space, spaces.Box):
        # As text, since JSON has no infinity; and once, where all are alike.
        ends = ([str(end) for end in side.ravel().tolist()] for side in (space.low, space.high))
        bounds = [side[:1] if len(set(side)) == 1 else side for side in ends]
        fields = {"bounds": bounds, "shape": list(space.shape), "dtype": str(space.dtype)}
    elif isinstance(space, spaces.Dict):
        fields = {"pairs": [[key, _describe(part)] for key, part in space.items()]}
    elif isinstance(space, spaces.Tuple):
        fields = {"spaces": list(map(_describe, space))}
    else:
        names = ("n", "nvec", "start")
        fields = {name: np.asarray(getattr(space, name)).tolist() for name in names if hasattr(space, name)}
    return {"kind": type(space).__name__, **fields}


def _read(described: Json) -> tuple[str, Mapping[str, Any]]:
    fields = {"spaces": dict(described.get("pairs", ())), **described}
    if "bounds" in described:
        fields["dtype"] = np.dtype(described["dtype"])
        for end, side in zip(("low", "high"), described["bounds"], strict=True):
            fields[end] = np.resize(np.array(side, dtype=float), described["shape"])
    return described["kind"], fields
