"""The interface between the evaluation loop and a batch of B envs, one in each row."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from gymnasium import Space

from rollscope.episode import Array
from rollscope.errors import EpisodeError, MismatchError
from rollscope.policies.protocol import Observations, RunningEnv


class Transition(NamedTuple):
    """[B] each. Rows that were not stepped hold nothing of meaning."""

    rewards: Array
    terminated: Array
    truncated: Array
    signals: Mapping[str, Array]


class Ending(NamedTuple):
    success: bool | None
    film: bytes | None = None


class RowError(EpisodeError):
    """One row's env failed. The engine knows which seed that was."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class EnvRows(ABC):
    name: str
    """The env's, for messages."""
    action_space: Space[Any]

    @abstractmethod
    def reset(self, row: int, seed: int) -> None: ...

    @abstractmethod
    def observe(self) -> Observations:
        """[B, ...], as the policy sees them."""

    @abstractmethod
    def step(self, actions: Array, active: Array) -> Transition:
        """Advance the rows where `active` is true."""

    @abstractmethod
    def end(self, row: int) -> Ending: ...

    @abstractmethod
    def close(self) -> None: ...

    def state(self) -> dict[str, Array]:
        """What is stored of the present step, where there is any: `observations` and `poses`, [B, n],
        `checksums`, and the other parts of an observation of which one part is kept."""
        return {}

    def legal_actions(self, row: int) -> Array:
        raise MismatchError(
            f"This policy was trained with action masks, but {self.name} has no action_masks() method. "
            "Add it to the env, or give the wrapper that has it with --import."
        )

    def running(self, row: int) -> RunningEnv:
        raise MismatchError(f"This policy reads its env, which {self.name} does not allow. Choose another.")
