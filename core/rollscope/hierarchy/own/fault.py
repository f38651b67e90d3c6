"""Which level holds a pair back, where there is no ideal low level to try. It claims what was measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rollscope.hierarchy.scores import GOOD_ENOUGH, Culprit, Scores
from rollscope.stats.paired import gap_between
from rollscope.wording import number_text

_CLEAR_SHARE = 0.1


@dataclass(frozen=True)
class Swap:
    """The same episodes, with one of the pair's levels replaced."""

    role: Literal["low", "high"]
    words: str
    """Such as `with a as the low level`."""
    scores: Scores


def find_fault(scores: Scores, swaps: Sequence[Swap]) -> tuple[Culprit | None, str]:
    """A level is blamed if replacing it clearly helps, or if its partner does all that it is asked."""
    pair, tracking = f"the pair {_did(scores)}", scores.tracking
    if (scores.success_rate or 0) >= GOOD_ENOUGH:
        return "neither", f"Neither level is holding it back: {pair}."
    played = sorted((swap for swap in swaps if swap.scores.seeds and not swap.scores.error), key=_level)
    repairs = {swap.role: swap for swap in played if _helps(swap.scores, scores, len(played))}
    evidence = "".join(f", and {_did(swap.scores)} {swap.words}" for swap in repairs.values())
    if len(repairs) > 1 and all(_level(swap)[0] >= GOOD_ENOUGH for swap in repairs.values()):
        return None, f"Each level works, but not with the other: {pair}{evidence}."
    if len(repairs) > 1:
        return "both", f"Both levels are holding it back: {pair}{evidence}."
    for role in repairs:
        return role, f"The {role} level is holding it back: {pair}{evidence}."
    if scores.successes and tracking and not tracking.falls and (tracking.reached or 0) >= GOOD_ENOUGH:
        reached = f"though the low level reaches {tracking.reached:.0%} of its subgoals"
        return "high", f"The high level is holding it back: {pair}, {reached}."
    tried = ", and no level that was tried in the place of either clearly does better" if played else ""
    advice = "Add a level that you trust to the sweep, or give --ideal-low."
    return None, f"Nothing here shows a level to be at fault: {pair}{tried}. {advice}"


def _level(swap: Swap) -> tuple[float, float]:
    return swap.scores.success_rate or 0, swap.scores.mean_return or 0


def _did(scores: Scores) -> str:
    rate = scores.success_rate
    return (
        f"returns {number_text(scores.mean_return)}"
        if rate is None
        else f"succeeds in {rate:.0%} of episodes"
    )


def _helps(other: Scores, own: Scores, comparisons: int) -> bool:
    """By ten points of success, or in an env that flags none, by a tenth of the return."""
    theirs, ours = (dict(zip(one.seeds, one.successes or one.returns, strict=True)) for one in (other, own))
    gain = gap_between(theirs, ours, comparisons=comparisons)
    unit = 1 if own.successes else abs(own.mean_return or 0)
    return gain.is_clear and gain.difference.value >= _CLEAR_SHARE * unit
