"""How long work reports on itself."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, done: int, total: int, **metrics: float) -> None:
        """Report `done` of `total` units. Metrics, such as a loss, are kept and drawn as live curves.

        Raises:
            CancelledError: if the user has cancelled the job. Let it propagate.
        """


def no_progress(done: int, total: int, **metrics: float) -> None:
    """The `Progress` for callers that do not watch."""
