"""Each attempt's env seed. The fields have bits of their own, so no two attempts anywhere share one."""

from typing import Literal

Split = Literal["train", "valid"]
_POSITION_BITS, _ATTEMPT_BITS, _SEED_BITS = 24, 10, 27
POSITIONS, ATTEMPTS, SEEDS = 1 << _POSITION_BITS, 1 << _ATTEMPT_BITS, 1 << _SEED_BITS
# Neither is 0, which keeps both clear of the small seeds that rollouts evaluate on.
_SPLITS = {"train": 1, "valid": 2}


def attempt_seed(split: Split, seed: int, position: int, attempt: int) -> int:
    """Below 2**63. The position is lowest, because the engine deals seeds to its rows by remainder."""
    return ((_SPLITS[split] * SEEDS + seed) * ATTEMPTS + attempt) * POSITIONS + position


def position_of(attempt_seed: int) -> int:
    return attempt_seed % POSITIONS
