"""One logged quantity against training progress, and what a single log file yields."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Setting = str | int | float | bool | None

ENV_STEPS = "env steps"
GRADIENT_STEPS = "gradient steps"
EVAL_RETURN = "eval_return"
TRAIN_RETURN = "train_return"
SCORE = "score"
# Only a diverged run logs more, and the square of more would overflow a variance.
_AS_GOOD_AS_INFINITE = 1e100
_LONGEST_EPISODE, _MOST_EVALUATED = 10_000, 100


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class Series:
    steps: Floats
    """Shape (n,), in rising order."""
    values: Floats
    """Shape (n,), all finite, with n at least 1."""
    unit: str = ENV_STEPS
    """What `steps` counts: env steps, episodes or entries. Empty for a final score with no history."""
    source: str
    """The name of the file that it came from."""
    diverged_at: float | None = None
    """The step from which the log goes on without a finite value."""


@dataclass(kw_only=True)
class ParsedLog:
    """All that is good in a log, and a count of what is not. Readers fill it in as they go."""

    series: dict[str, Series] = field(default_factory=dict)
    config: dict[str, Setting] = field(default_factory=dict)
    skipped: int = 0
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """One message for each file that could not be read at all."""
    titles: tuple[str, ...] = ()
    """A tracker's names for the experiment and the run, whose folder is named by an id."""
    state: str = ""
    """A tracker's word for how the run ended."""

    def skip(self, count: int, source: str, what: str) -> None:
        if count:
            self.skipped += count
            self.notes.append(f"{source}: skipped {count:,} {what}.")

    def add(
        self,
        name: str,
        steps: ArrayLike,
        values: ArrayLike,
        source: str,
        unit: str = ENV_STEPS,
        *,
        blanks: bool = False,
    ) -> None:
        """Keep the finite points, given in the order in which they were written.

        Args:
            blanks: NaN stands for an empty cell, and not for a value that was logged.
        """
        x, y = np.asarray(steps, dtype=float), np.asarray(values, dtype=float)
        finite, diverged_at = np.isfinite(x) & (np.abs(y) < _AS_GOOD_AS_INFINITE), None
        if not finite.all():
            blank = np.isnan(y) & blanks
            diverged_at = _diverged_at(x, finite, blank)
            self.skip(int((~finite & ~blank).sum()), source, f"value(s) of {name} that are not finite")
            x, y = x[finite], y[finite]
        if (x[1:] < x[:-1]).any():
            x, y = self._join_restarts(name, x, y, source)
        if len(x):
            self.series[name] = Series(steps=x, values=y, unit=unit, source=source, diverged_at=diverged_at)

    def _join_restarts(self, name: str, x: Floats, y: Floats, source: str) -> tuple[Floats, Floats]:
        """A job resumed from a checkpoint logs some steps again. The later entries are the run's."""
        restarts = np.flatnonzero(x[1:] < x[:-1]) + 1
        if len(restarts) > max(3, len(x) // 20):  # Parallel workers writing out of turn, not restarts.
            order = np.argsort(x, kind="stable")
            return x[order], y[order]
        keep = np.ones(len(x), dtype=bool)
        for restart in restarts:
            keep[:restart] &= x[:restart] < x[restart]
        self.skip(int((~keep).sum()), source, f"value(s) of {name} that a restart of the job superseded")
        return x[keep], y[keep]

    def merge(self, other: "ParsedLog") -> None:
        """Take what the other has and this lacks."""
        self.series = other.series | self.series
        self.config = other.config | self.config
        self.skipped += other.skipped
        self.notes += other.notes
        self.problems += other.problems
        self.titles, self.state = self.titles or other.titles, self.state or other.state


def step_unit(steps: Floats) -> str:
    """What a tracker's steps count. Those that go up by one number its entries."""
    return "entries" if len(steps) > 1 and np.median(np.diff(steps)) <= 1 else ENV_STEPS


def counts_per_row(steps: Floats, counter: Floats, unit: str) -> bool:
    """Whether a run's column of steps holds the length of each episode or iteration, and not its progress."""
    if len(steps) < 3 or not (np.diff(counter) > 0).all():
        return False
    is_one_evaluation = unit == "episodes" and steps[0] >= _LONGEST_EPISODE and len(steps) <= _MOST_EVALUATED
    return bool((np.diff(steps) < 0).any() or (np.ptp(steps) == 0 and not is_one_evaluation))


def _diverged_at(x: Floats, finite: NDArray[np.bool_], blank: NDArray[np.bool_]) -> float | None:
    """Some logs lack a value now and then, so a bad ending must be far longer than any earlier gap."""
    for rows, has_blanks in ((~blank & np.isfinite(x), False), (np.isfinite(x), True)):
        if len(good := np.flatnonzero(finite[rows])):
            ending = rows.sum() - 1 - good[-1]
            gap = (np.diff(good, prepend=-1 if has_blanks else good[0]) - 1).max(initial=0)
            if ending > 2 * gap + (max(1, rows.sum() // 20) if has_blanks else 0):
                return float(x[rows][good[-1] + 1])
    return None
