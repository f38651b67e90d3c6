"""The options of `find_failures` and `branch`."""

import math
from dataclasses import dataclass

from rollscope.errors import UsageError
from rollscope.options import Options, option
from rollscope.specs import ActionMode

_EVIDENCE = "failure is judged from how episodes end"


@dataclass(frozen=True, kw_only=True)
class FailureOptions(Options):
    """The user's own meaning of failure."""

    fail_below: float | None = option(
        None, "an episode fails if its metric is below this", low=-math.inf, high=math.inf, usual=_EVIDENCE
    )
    fail_above: float | None = option(
        None, "an episode fails if its metric is above this", low=-math.inf, high=math.inf, usual=_EVIDENCE
    )
    metric: str = option("return", "what those two limits apply to")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric != "return" and not self.has_limit:
            raise UsageError(f"Say which values of {self.metric} fail, with --fail-below or --fail-above.")

    @property
    def has_limit(self) -> bool:
        return self.fail_below is not None or self.fail_above is not None


@dataclass(frozen=True, kw_only=True)
class BranchOptions(Options):
    episode: int | None = option(
        None, "the seed of the episode to branch", usual="a typical failure", metavar="SEED"
    )
    steps: tuple[int, ...] = option(
        (), "where to hand over; may be several", flag="--step", usual="five, about where it goes wrong"
    )
    tries: int = option(10, "from each step, unless the policy is greedy", low=1, high=10_000, step=5)
    mode: ActionMode | None = option(
        None,
        "how actions are chosen after the hand-over",
        flag="choices",
        usual="the same policy samples, and another acts as its trainer evaluates",
    )
