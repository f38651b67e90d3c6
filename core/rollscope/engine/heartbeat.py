"""A worker's heartbeat. It tells a slow env from a hung one, and names the episode that crashed.

The process that runs episodes writes it to shared memory, and its parent reads it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

_CELLS = 3
_COUNT, _SEED, _WATCHED = range(_CELLS)
_NO_SEED = -1

# Outside a worker, nobody reads it.
_cells = memoryview(bytearray(8 * _CELLS)).cast("q")


class Heartbeat(NamedTuple):
    beats: int
    """Since the watch began."""
    seed: int | None
    """Of the episode whose env is at work, if it is one episode's."""
    watched: bool


def beat(seed: int = _NO_SEED) -> None:
    """Call this before an env makes, resets or steps this episode; with no seed, before work on a batch."""
    _cells[_SEED] = seed
    _cells[_COUNT] += 1


@contextmanager
def watched() -> Iterator[None]:
    """In here, a worker that goes too long without a beat counts as hung."""
    _cells[_COUNT], _cells[_SEED], _cells[_WATCHED] = 0, _NO_SEED, True
    try:
        yield
    finally:
        _cells[_SEED], _cells[_WATCHED] = _NO_SEED, False


def write_to(shared: Any) -> None:
    """`shared` is an array of 64-bit integers."""
    global _cells
    _cells = memoryview(shared).cast("B").cast("q")


def read_from(shared: Any) -> Heartbeat:
    beats, seed, is_watched = shared[:_CELLS]
    return Heartbeat(beats, seed if is_watched and seed != _NO_SEED else None, bool(is_watched))
