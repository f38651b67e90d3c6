"""Cross-play: which seat a guest takes, and how much of a team's skill survives it."""

from typing import Literal

from rollscope.stats.intervals import Estimate

Verdict = Literal["coordination", "convention", "unclear", "unlearned"]
MOST_KEPT_BY_CONVENTION = 0.9
"""Teams that keep less of their gain than this, with a guest, rely on private conventions."""


def verdict_of(kept: Estimate | None) -> Verdict:
    if kept is None or kept.low is None or kept.high is None:
        return "unlearned"
    if kept.low >= MOST_KEPT_BY_CONVENTION:
        return "coordination"
    return "convention" if kept.high < MOST_KEPT_BY_CONVENTION else "unclear"
