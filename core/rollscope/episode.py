"""The one record of experience that rewards, statistics, films and imitation all consume."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FRAME_SHAPE = (84, 84, 4)
"""An Atari observation as rewards and demonstrations hold it: four grey frames, the newest last."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Episode:
    """T steps. Step t takes `actions[t]` at `observations[t]`, and pays `rewards[t]`."""

    seed: int | None = None
    """What `reset` was given; None for an episode read from someone's file."""
    actions: Array
    """[T, ...], as the env received them."""
    rewards: Array | None
    """[T], the env's own reward beneath every wrapper; None where a file holds none."""
    observations: Array | None = None
    """[T + 1, ...], the real final one included, or [T, ...] from a file that left it out.
    A rollout keeps the bare env's vectors, flattened; pixels are made again on demand."""
    terminated: bool = False
    truncated: bool = False
    """Cut short, by the env's time limit or by our cap."""
    capped: bool = False
    """Cut short by our cap, so the return is not that of a finished episode."""
    success: bool | None = None
    """The env's `is_success` flag at the last step, where it sets one."""
    signals: Mapping[str, Array] = field(default_factory=dict)
    """[T, ...] each, from the policy (`value`, `entropy`, `subgoal`) or the env (`agent_rewards`)."""
    info: Mapping[str, Array] | None = None
    """[T] each: the flags and numbers in the env's `info`, by dotted name. One that some steps left out is
    a masked array. None where they were not recorded: in someone's file, or in format 1."""
    final_value: float | None = None
    """The policy's value of the last observation of a truncated episode, to bootstrap from."""
    poses: Array | None = None
    """[T + 1, p], enough to draw each step without simulating it."""
    film: bytes | None = None
    """An MP4 of T + 1 frames, kept only for an env that can be neither posed nor replayed."""
    checksums: Array | None = None
    """[T + 1], of the env's observations. Kept for an episode that ran after others in one env."""

    def __post_init__(self) -> None:
        steps = self.length
        allowed = {"rewards": {steps}, "observations": {steps, steps + 1}, "poses": {steps + 1}}
        arrays = {"rewards": self.rewards, "observations": self.observations, "poses": self.poses}
        info = {f"info.{name}": array for name, array in (self.info or {}).items()}
        for name, array in (arrays | dict(self.signals) | info).items():
            if array is not None and len(array) not in allowed.get(name, {steps}):
                raise ValueError(f"An episode of {steps} actions cannot have {len(array)} {name}.")

    @property
    def length(self) -> int:
        return len(self.actions)

    @property
    def true_return(self) -> float | None:
        return None if self.rewards is None else float(np.sum(self.rewards, dtype=np.float64))
