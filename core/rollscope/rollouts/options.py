"""The options of a metric and of `watch_folder`. Those of every rollout are in `rollout_options`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rollscope.options import Options, option

BASELINES = ("noop", "random")
"""The policies that are named by a word, and fit any env."""


@dataclass(frozen=True, kw_only=True)
class MetricOptions(Options):
    """`Rollouts.scored_by` takes both, and settles them. Each rollout then has its `metric` (with `sign`,
    `label`, `is_rate` and `text`), and `by_seed()`, `estimate()` and `seed_of` follow it."""

    metric: str | Callable[..., Any] = option(
        "return",
        "what to score: return, length, success, a name in the env's info with an optional :sum, :mean, "
        ":last, :min, :max, :any or :all, or your MODULE:FUNCTION of an episode",
        metavar="M",
    )
    lower_is_better: bool | None = option(
        None, "rank the lowest first", usual="so for a cost, an error, a distance or a crash"
    )


@dataclass(frozen=True, kw_only=True)
class WatchOptions(Options):
    stop_after_idle: float | None = option(
        None,
        "end once no checkpoint has appeared or changed for this many seconds",
        high=math.inf,
        usual="never",
        metavar="SECONDS",
    )
