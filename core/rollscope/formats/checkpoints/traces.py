"""What training left behind in a Stable-Baselines3 zip: its last observations and its last episodes."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError

Parts = dict[str, Array]
"""[envs, ...] for each key of a dict observation; any other observation is under the empty key."""
_KEPT_EPISODES = 100


def as_parts(observations: object) -> Parts:
    parts = observations if isinstance(observations, dict) else {"": observations}
    return {
        str(key): part
        for key, part in parts.items()
        if isinstance(part, np.ndarray) and part.ndim and part.size and part.dtype.kind in "biuf"
    }


class Traces:
    """Each is unpickled when first asked for. One that is absent or unreadable says nothing.

    Args:
        read: gives the value of a key of the zip's `data`.
        system: the text of its `system_info.txt`.
    """

    def __init__(self, read: Callable[[str], Any], system: bytes, *, on_policy: bool) -> None:
        self._read = read
        self.on_policy = on_policy
        version = re.search(rb"Gymnasium: (\d{1,3})\.(\d{1,3})", system)
        self.gymnasium = (int(version[1]), int(version[2])) if version else None
        """The version that it was saved under; None for the old gym."""

    @cached_property
    def last_seen(self) -> Parts:
        """As the policy was shown it."""
        return as_parts(self._value("_last_obs"))

    @cached_property
    def last_raw(self) -> Parts:
        """Off-policy: `last_seen` beneath `VecNormalize`, or without that, the observation before it."""
        return {} if self.on_policy else as_parts(self._value("_last_original_obs"))

    @cached_property
    def episode_lengths(self) -> list[float]:
        """Of the last episodes, in steps of the env beneath `Monitor`."""
        return [length for length, _ in self._episodes]

    @property
    def has_every_episode(self) -> bool:
        """So the first of them were played by an untrained policy."""
        return len(self._episodes) < _KEPT_EPISODES and not self._value("_num_timesteps_at_start")

    @cached_property
    def monitored_steps_per_action(self) -> float | None:
        """Roughly. It is above 1 where a wrapper outside `Monitor` repeated each action."""
        steps, resumed_at = self._value("num_timesteps"), self._value("_num_timesteps_at_start")
        lengths, times = self.episode_lengths, [time for _, time in self._episodes]
        if not isinstance(steps, int) or steps <= 0 or not lengths:
            return None
        if len(lengths) < _KEPT_EPISODES:
            envs = self._value("n_envs")
            unfinished = float(np.mean(lengths)) * (envs if isinstance(envs, int) else 1) / 2
            return (sum(lengths) + unfinished) / steps
        if resumed_at or times != sorted(times) or times[-1] <= times[0]:
            return None
        return sum(lengths[1:]) / (times[-1] - times[0]) * times[-1] / steps

    @cached_property
    def _episodes(self) -> list[tuple[float, float]]:
        try:
            return [(float(episode["l"]), float(episode["t"])) for episode in self._value("ep_info_buffer")]
        except (TypeError, KeyError, ValueError, IndexError, OverflowError):
            return []

    def _value(self, key: str) -> Any:
        try:
            return self._read(key)
        except FormatError:
            return None
