"""B envs side by side, as the engine sees them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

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


class EnvRows(Protocol):
    action_space: Space[Any]

    def reset(self, row: int, seed: int) -> None: ...

    def observe(self) -> Observations:
        """[B, ...], as the policy sees them."""

    def state(self) -> dict[str, Array]:
        """What is stored of the present step, where there is any: `observations` and `poses`, [B, n],
        `checksums`, and the other parts of an observation of which one part is kept."""

    def legal_actions(self, row: int) -> Array: ...

    def running(self, row: int) -> RunningEnv: ...

    def step(self, actions: Array, active: Array) -> Transition:
        """Advance the rows where `active` is true."""

    def end(self, row: int) -> Ending: ...

    def close(self) -> None: ...


def no_masks(env_name: str) -> MismatchError:
    return MismatchError(
        f"This policy was trained with action masks, but {env_name} has no action_masks() method. "
        "Add it to the env, or give the wrapper that has it with --import."
    )


def no_reading(env_name: str) -> MismatchError:
    return MismatchError(f"This policy reads its env, which {env_name} does not allow. Choose another.")
