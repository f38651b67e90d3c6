"""One training run, whatever it was logged with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from rollscope.formats.logs.series import Series, Setting

Status = Literal["finished", "unfinished", "crashed", "diverged", "unknown"]
CUT_SHORT = ("crashed", "unfinished")
STATES: Mapping[str, Status] = {
    **dict.fromkeys(("finished", "completed", "done"), "finished"),
    **dict.fromkeys(("crashed", "crash", "failed", "killed"), "crashed"),
    "diverged": "diverged",
    **dict.fromkeys(("running", "opened", "unhatched", "pending", "scheduled", "unfinished"), "unfinished"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class RunLog:
    id: str
    """The run's folder, or its table's path with the names that single it out there."""
    path: str
    format: str
    algorithm: str | None = None
    task: str | None = None
    seed: int | None = None
    guessed: frozenset[str] = frozenset()
    """Which of `algorithm`, `task` and `seed` were read off the path, for want of a config."""
    corrected: frozenset[str] = frozenset()
    """Which of them the user has set."""
    names: tuple[str, ...] = ()
    """The folders, file and run name in which to look for what is not stated, outermost first."""
    also_at: tuple[str, ...] = ()
    """Other paths of this same run: the folders that it was resumed from, or what it was exported from."""
    storage: str | None = None
    experiment: str | None = None
    config: Mapping[str, Setting] = field(default_factory=dict)
    """Hyperparameters, without the names, paths and logging options that cannot change a result."""
    status: Status = "unknown"
    status_reason: str = ""
    budget: float | None = None
    """The env steps that it was meant to train for."""
    series: Mapping[str, Series] = field(default_factory=dict)
    skipped: int = 0
    notes: tuple[str, ...] = ()
