"""The options of `diff`, `check`, `find_best` and `roll_out_until_settled`."""

from dataclasses import dataclass

from rollscope.options import Options, option
from rollscope.rollout_options import MOST_EPISODES, RolloutOptions

SETTLING_CAP = 1000


@dataclass(frozen=True, kw_only=True)
class CheckOptions(Options):
    tolerance: float = option(0.0, "accept a mean that is worse by up to this much", metavar="DROP")
    confidence: float = option(
        0.95,
        "of the two-sided interval, so equal policies fail half of 1 - confidence of the time",
        high=1,
        exclusive=(0, 1),
        metavar="C",
    )


@dataclass(frozen=True, kw_only=True)
class PrecisionOptions(Options):
    precision: float | None = option(
        None,
        "run until settled, and count an interval that reaches no further than this to either side as that",
        exclusive=(0,),
        usual="until one policy is ahead; for a single policy, 5% of its scores' size",
        metavar="P",
    )


@dataclass(frozen=True, kw_only=True)
class SettleOptions(PrecisionOptions):
    until_settled: bool = option(
        False,
        f"add episodes until the answer is clear; episodes is then the cap, by default {SETTLING_CAP:,}",
        switch=True,
    )

    @property
    def is_on(self) -> bool:
        return self.until_settled or self.precision is not None


@dataclass(frozen=True, kw_only=True)
class PartingOptions(Options):
    states: int = option(5, "find this many states where the actions part most, or 0 for none", high=12)


@dataclass(frozen=True, kw_only=True)
class RaceOptions(RolloutOptions):
    episodes: int = option(200, "the most that any checkpoint runs", low=2, high=MOST_EPISODES // 2, step=100)
