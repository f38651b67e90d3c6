"""What every demonstration reader gives."""

from dataclasses import dataclass

from rollscope.episode import Episode


@dataclass(frozen=True, kw_only=True, eq=False)
class Demonstrations:
    episodes: tuple[Episode, ...]
    noise: float | None = None
    """The chance of a random action that they were recorded with, where the file says."""
    has_actions: bool = True
    """False where the file holds none, so that the episodes' actions are mere placeholders."""
    notes: tuple[str, ...] = ()
