"""Everything about a comparison that the user can choose."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from rollscope.errors import UsageError
from rollscope.options import Options, option
from rollscope.rollout_options import MOST_EPISODES, EpisodeOptions
from rollscope.rollouts.options import MetricOptions
from rollscope.stats.methods import IntervalMethod, Statistic

Aggregate = Literal["mean_on_last_20_percents", "last", "max", "min", "avg", "auc", "evaluation_runs"]
Normalisation = Literal["auto", "none", "min-max", "baseline", "reference"]

EVALUATION_RUNS = "evaluation_runs"
"""The metric that comes from rolling a checkpoint out afresh, and not from a log."""
FIXED_KEYS = ("algorithm", "task", "storage", "experiment")
STATISTIC_NAMES = {"iqm": "IQM", "mean": "mean", "median": "median", "optimality_gap": "optimality gap"}
DEFAULT_AGGREGATE = "mean_on_last_20_percents"
AGGREGATE_NAMES = {
    DEFAULT_AGGREGATE: "mean of the last 20%",
    "last": "last value",
    "max": "highest value",
    "min": "lowest value",
    "avg": "mean",
    "auc": "area under the curve",
}
_ALFRED_KEYS = {
    "alg_name": "algorithm",
    "task_name": "task",
    "storage_name": "storage",
    "experiment_num": "experiment",
}


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    """How runs are scored and compared."""

    metric: str | None = option(
        None,
        "a logged name, a metric of rollouts or fresh episodes, or evaluation_runs to roll checkpoints out",
        usual="the return",
        metavar="M",
    )
    aggregate: Aggregate = option(
        DEFAULT_AGGREGATE, "from a run's curve to its score", label="A seed's score"
    )
    statistic: Statistic = option("iqm", "what sums up the seeds")
    interval: IntervalMethod = option(
        "t", "Student's t holds at few seeds; the others are there to match other papers", label="Error bars"
    )
    confidence: float = option(0.95, "of intervals and tests", high=1, exclusive=(0, 1), metavar="C")
    bar: str = option(
        "algorithm", "what is compared: algorithm, task, storage, experiment or a config key", metavar="KEY"
    )
    group: str = option("task", "what it is compared within, from the same keys", metavar="KEY")
    normalise: Normalisation | None = option(
        None,
        "how tasks are put on one scale",
        usual="by the baseline or reference if given; else auto, which is min-max where scales differ",
    )
    baseline: str | None = option(None, "the algorithm whose mean counts as 1")
    reference: str | Mapping[str, Any] | None = option(
        None,
        "the scores that count as 0 and 1: a table of task, low and high, or in Python a mapping",
        metavar="FILE",
    )
    include_unfinished: bool = option(
        False, "score crashed and unfinished runs too", label="Score crashed and unfinished runs"
    )
    pool: bool = option(
        False, "count runs with different hyperparameters as seeds", label="Pool different hyperparameters"
    )
    whole_runs: bool = option(
        False,
        "where budgets differ, do not cut runs back to a step that all reached",
        label="Score each run at its own end",
    )
    lower_is_better: bool = option(False, "for a loss or a cost")
    higher_is_better: bool = option(
        False, "for a metric of episodes that sounds like a cost, and is none", switch=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        implied = {
            key: _ALFRED_KEYS.get(name, name) for key, name in (("bar", self.bar), ("group", self.group))
        }
        if self.normalise is None:
            implied["normalise"] = "reference" if self.reference else "baseline" if self.baseline else "auto"
        # Fresh episodes are in no order, so "last" and the like could only throw some away.
        if self.is_fresh and self.aggregate not in ("min", "max"):
            implied["aggregate"] = "avg"
        for name, value in implied.items():
            object.__setattr__(self, name, value)
        if self.statistic == "optimality_gap" and self.lower_is_better:
            raise UsageError(
                "The optimality gap needs scores where higher is better. Choose iqm, mean or median."
            )
        if self.bar == self.group:
            raise UsageError(f"Bars and groups are both by '{self.bar}'. Choose two different keys.")
        if self.normalise == "reference" and not self.reference:
            raise UsageError("Normalising by reference needs a table with the columns task, low and high.")

    @property
    def is_fresh(self) -> bool:
        """Whether scores come from fresh episodes, and not from logs."""
        return self.metric == EVALUATION_RUNS

    @property
    def direction(self) -> bool | None:
        """As `MetricOptions.lower_is_better`."""
        return self.lower_is_better or (False if self.higher_is_better else None)

    @property
    def reference_scores(self) -> Mapping[str, tuple[float, float]]:
        """Empty until `with_reference_read` has read a table."""
        return self.reference if isinstance(self.reference, Mapping) else {}

    @property
    def keys(self) -> tuple[str, str]:
        """What competes, and where. Tasks never compete, however the bars are drawn."""
        return (self.group, self.bar) if self.bar == "task" else (self.bar, self.group)

    @property
    def statistic_within_task(self) -> Statistic:
        """The optimality gap means nothing before normalisation, so single tasks show their mean."""
        return "mean" if self.statistic == "optimality_gap" else self.statistic


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(EpisodeOptions):
    """The fresh episodes of `evaluation_runs`."""

    episodes: int = option(100, "fresh episodes for each run", low=1, high=MOST_EPISODES, step=10)
    checkpoint: Literal["final", "best"] = option(
        "final",
        "which to roll out; best implies evaluation_runs, and is chosen and scored on separate episodes",
    )

    @property
    def scoring(self) -> MetricOptions:
        return self if isinstance(self, MetricOptions) else MetricOptions()

    def scored_by(
        self, metric: str | Callable[..., Any], lower_is_better: bool | None
    ) -> "EvaluationOptions":
        if metric == "return" and not lower_is_better:
            return self
        return replace(_ScoredEvaluation(**vars(self)), metric=metric, lower_is_better=lower_is_better)


@dataclass(frozen=True, kw_only=True)
class _ScoredEvaluation(EvaluationOptions, MetricOptions):
    """Apart, because `compare` has those two options already."""
