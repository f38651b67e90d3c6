"""What a format tells the scan about one file."""

from typing import NamedTuple


class Listing(NamedTuple):
    format: str
    algorithm: str | None = None
    seed: int | None = None
    step: int | None = None
    env: str | None = None
    """Only where the format has a convention of its own for naming it."""
    takes: str | None = None
    """A sentence on its inputs and outputs, for formats too bare for an env to be guessed from them."""
    problem: str | None = None
