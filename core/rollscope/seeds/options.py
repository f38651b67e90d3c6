"""Everything about a comparison that the user can choose."""

from dataclasses import dataclass
from typing import Literal, get_args

from rollscope.errors import UsageError
from rollscope.stats.aggregates import IntervalMethod, Statistic
from rollscope.stats.run_scores import AGGREGATES, DEFAULT_AGGREGATE

Normalisation = Literal["auto", "none", "min-max", "baseline", "reference"]

EVALUATION_RUNS = "evaluation_runs"
"""The metric that comes from rolling a checkpoint out afresh, and not from a log."""
FIXED_KEYS = ("algorithm", "task", "storage", "experiment")
STATISTIC_NAMES = {"iqm": "IQM", "mean": "mean", "median": "median", "optimality_gap": "optimality gap"}


@dataclass(frozen=True, kw_only=True)
class Options:
    metric: str | None = None
    """None picks, for each task, the return that most of its runs logged."""
    aggregate: str = DEFAULT_AGGREGATE
    statistic: Statistic = "iqm"
    interval: IntervalMethod = "t"
    confidence: float = 0.95
    bar: str = "algorithm"
    """What is compared: one of `FIXED_KEYS`, or a config key."""
    group: str = "task"
    """What it is compared within."""
    normalise: Normalisation = "auto"
    """`auto` is `min-max` over several tasks, unless their scores are already on one scale."""
    baseline: str | None = None
    reference: tuple[tuple[str, float, float], ...] = ()
    """Each task, with the scores that count as 0 and as 1."""
    include_unfinished: bool = False
    pool: bool = False
    """Count runs with different hyperparameters as seeds of one algorithm."""
    lower_is_better: bool = False
    whole_runs: bool = False
    """Score each run at its own end, though budgets differ."""

    def __post_init__(self) -> None:
        for what, value, allowed in (
            ("aggregate", self.aggregate, tuple(AGGREGATES)),
            ("statistic", self.statistic, get_args(Statistic)),
            ("interval", self.interval, get_args(IntervalMethod)),
            ("normalisation", self.normalise, get_args(Normalisation)),
        ):
            if value not in allowed:
                raise UsageError(f"There is no {what} '{value}'. Choose from: {', '.join(allowed)}.")
        if not 0 < self.confidence < 1:
            raise UsageError(f"The confidence is {self.confidence}. Give a number between 0 and 1.")
        if self.statistic == "optimality_gap" and self.lower_is_better:
            raise UsageError(
                "The optimality gap needs scores where higher is better. Choose iqm, mean or median."
            )
        if self.bar == self.group:
            raise UsageError(f"Bars and groups are both by '{self.bar}'. Choose two different keys.")
        if self.normalise == "reference" and not self.reference:
            raise UsageError("Normalising by reference needs a table with the columns task, low and high.")

    @property
    def keys(self) -> tuple[str, str]:
        """What competes, and where. Tasks never compete, however the bars are drawn."""
        return (self.group, self.bar) if self.bar == "task" else (self.bar, self.group)

    @property
    def statistic_within_task(self) -> Statistic:
        """The optimality gap means nothing before normalisation, so single tasks show their mean."""
        return "mean" if self.statistic == "optimality_gap" else self.statistic
