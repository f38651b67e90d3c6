"""A worker's heartbeat. It tells a slow env from a hung one, and names the episode that crashed.

The process that runs episodes writes it to shared memory, and its parent reads it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

_CELLS = 3
_COUNT, _SEED, _WATCHED = range(_CELLS)
_NO_SEED = -1
_UNWATCHED, _BY_STEP, _PATIENTLY = range(3)

# Outside a worker, nobody reads it.
_cells = memoryview(bytearray(8 * _CELLS)).cast("q")


class Heartbeat(NamedTuple):
    beats: int
    """Since the watch began."""
    seed: int | None
    """Of the episode whose env is at work, if it is one episode's."""
    watched: bool
    patiently: bool


def beat(seed: int = _NO_SEED) -> None:
    """Call this before an env makes, resets or steps this episode; with no seed, before work on a batch."""
    _cells[_SEED] = seed
    _cells[_COUNT] += 1


@contextmanager
def watched(*, patiently: bool = False) -> Iterator[None]:
    """In here, a worker that goes too long without a beat counts as hung.

    `patiently` is for fits and training, which may load or save between two beats, and use any memory.
    """
    outer = _cells[_WATCHED]
    _cells[_COUNT], _cells[_SEED], _cells[_WATCHED] = 0, _NO_SEED, _PATIENTLY if patiently else _BY_STEP
    try:
        yield
    finally:
        _cells[_SEED], _cells[_WATCHED] = _NO_SEED, outer


def write_to(shared: Any) -> None:
    """`shared` is an array of 64-bit integers."""
    global _cells
    _cells = memoryview(shared).cast("B").cast("q")


def read_from(shared: Any) -> Heartbeat:
    beats, seed, watch = shared[:_CELLS]
    at_work = seed if watch == _BY_STEP and seed != _NO_SEED else None
    return Heartbeat(beats, at_work, watched=watch != _UNWATCHED, patiently=watch == _PATIENTLY)
