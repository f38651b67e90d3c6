"""Which contenders of a race go on to the next round. Higher scores are better."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from rollscope.stats.intervals import UNBOUNDED, Estimate, Range
from rollscope.stats.paired import paired_difference
from rollscope.stats.sequential import first_look, guarded_difference, planned_looks

Name = TypeVar("Name", bound=Hashable)
Outcome = Literal["winner", "finalist", "set aside", "worse"]
_FINALISTS = 4
_TELLING_SAMPLE = 400
_NEGLIGIBLE = 0.02
"""Of the distance from the field's worst mean to its best."""


@dataclass(frozen=True)
class Placing(Generic[Name]):
    outcome: Outcome
    leader: Name
    """Of the last round that it ran in."""
    gap: Estimate | None
    """Its score minus that leader's. None for the leader itself."""


@dataclass
class Rounds(Generic[Name]):
    """Call `judge` after each of `looks`, until one contender is left `running` or the looks are over.

    `worse` is a claim, and the best contender earns it at most 5% of the time. `set aside` is none: it
    spares the episodes of many that tie, among which the choice hardly matters.
    """

    running: list[Name]
    """Of equals, the later leads: in a run, that is the one trained longer."""
    cap: int
    within: Range = UNBOUNDED
    placings: dict[Name, Placing[Name]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.looks = planned_looks(self.cap)
        self._comparisons = len(self.looks) * max(1, len(self.running) - 1)
        self._means: dict[Name, float] = {}
        self._seen: tuple[float, ...] = ()

    def judge(self, look: int, scores: Mapping[Name, NDArray[np.float64]]) -> None:
        """`scores` are on the same seeds, with NaN for none. One with none at all leaves, unplaced."""
        for name in self.running:
            self.placings.pop(name, None)
        self.running = [name for name in self.running if not np.isnan(scores[name]).all()]
        if not self.running:
            return
        self._means |= {name: float(np.nanmean(scores[name])) for name in self.running}
        leader, *others = sorted(self.running, key=self._means.__getitem__)[::-1]
        negligible = _NEGLIGIBLE * (max(self._means.values()) - min(self._means.values()))
        within = self._range([scores[name] for name in self.running])
        # The front of the field stays until a rare failure of the leader's has had time to show.
        sheltered = _FINALISTS if look < min(first_look(self.within), self.cap) else 1
        front = max(_FINALISTS, len(others) // (2 if look == self.looks[0] else 4))
        self.placings[leader], kept = Placing("winner", leader, None), {leader}
        for place, name in enumerate(others, 1):
            shared = ~np.isnan(scores[name] + scores[leader])
            if not shared.any():
                self.placings[name] = Placing("finalist", leader, None)
                kept.add(name)
                continue
            pair = scores[name][shared], scores[leader][shared]
            gap = guarded_difference(*pair, comparisons=self._comparisons, within=within)
            outcome: Outcome = "finalist"
            if gap.high is not None and gap.high < 0 and place >= sheltered:
                outcome = "worse"
            elif look < self.cap and place >= front:
                hope = paired_difference(*pair).high
                if hope is not None and hope <= negligible:
                    outcome = "set aside"
            self.placings[name] = Placing(outcome, leader, gap)
            if outcome == "finalist":
                kept.add(name)
        self.running = [name for name in self.running if name in kept]

    def _range(self, scores: Sequence[NDArray[np.float64]]) -> Range:
        """Where the env's is unknown, a large field shows how far scores go. Half as far again is allowed."""
        if math.isfinite(self.within.width) or not (self._seen or np.size(scores) >= _TELLING_SAMPLE):
            return self.within
        pooled = np.append(scores, self._seen)
        self._seen = low, high = float(np.nanmin(pooled)), float(np.nanmax(pooled))
        known, margin = self.within.holding(self._seen), (high - low) / 2
        return Range(max(low - margin, known.low), min(high + margin, known.high))
