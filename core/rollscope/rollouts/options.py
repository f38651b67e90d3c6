"""The options of `check` and `watch_folder`. Those of every rollout are in `rollscope.rollout_options`."""

import math
from dataclasses import dataclass

from rollscope.options import Options, option

BASELINES = ("noop", "random")
"""The policies that are named by a word, and fit any env."""


@dataclass(frozen=True, kw_only=True)
class CheckOptions(Options):
    tolerance: float = option(0.0, "accept a drop in mean return of up to this much", metavar="DROP")
    confidence: float = option(
        0.95,
        "of the two-sided interval, so equal policies fail half of 1 - confidence of the time",
        high=1,
        exclusive=(0, 1),
        metavar="C",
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
