"""Whether the scores of a trial settle how bare weights are read.

The best score alone proves nothing: a half-trained network may do better under a wrong reading.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rollscope.episode import Array
from rollscope.formats.checkpoints.bare.conventions import Odds
from rollscope.formats.logs.scores import LoggedLevel
from rollscope.policies.reading import Reading
from rollscope.stats.intervals import t_quantile

Settled = Literal["only", "agree", "log", "expected", "clear"]
_NEGLIGIBLE = 0.05
"""Of a mean."""
_HALF_TRAINED, _TRAINED, _SOLVED = 0.5, 0.7, 0.9
"""Of the way from a random policy's return to the env's goal."""
_FAR_BEHIND, _SLIGHTLY_BEHIND = 0.4, 0.75
"""Of the winner's gain over a random policy."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    reading: Reading
    odds: Odds
    returns: Array
    """From the trial's seeds, in their order."""
    is_underpowered: bool = False
    """It reaches only part of the env's range of actions."""

    @property
    def mean(self) -> float:
        return float(self.returns.mean())


@dataclass(frozen=True, kw_only=True)
class Judge:
    random: Array
    """A random policy's returns."""
    goal: float | None
    """The return at which the env counts as solved."""
    logged: LoggedLevel | None = None

    def decide(
        self, entries: Sequence[Entry], *, untrained: bool, well_founded: bool, described: bool = False
    ) -> tuple[Entry, Settled] | None:
        """`entries` act differently from each other, and the likeliest comes first.

        Args:
            well_founded: the likeliest is a known trainer's, or its weights show it.
            described: its own code gives the likeliest, and does nothing to the env.
        """
        plausible = [one for one in entries if one.odds < Odds.REMOTE] or entries[:1]
        leader = max(plausible, key=lambda one: one.mean)
        winner = next(one for one in plausible if not self.beats(leader, one))
        if well_founded and self._holds(plausible[0], leader):
            winner = plausible[0]
        rivals = [one for one in plausible if not self._ties(winner, one)]
        far_ahead = [one for one in entries if one.odds == Odds.REMOTE and self.overwhelms(one, winner)]
        # Where the code and the weights agree, another reading has to play well to put both in doubt.
        is_sure = described and well_founded and self.goal is not None
        if any(self.is_trained(one) or not is_sure for one in far_ahead):
            return None
        if not rivals:
            if len(plausible) == 1 and (described or self.has_learned(winner)):
                return winner, "expected"
            # Readings that all fail agree just as well when the right one is not among them.
            return (winner, "agree") if untrained or self.has_learned(winner) else None
        if untrained:
            return None
        if (logged := self._by_log(plausible)) is not None:
            return logged, "log"
        is_expected = winner.odds == Odds.EXPECTED
        if self.has_learned(winner) and all(
            self._rules_out(winner, one, well_founded and is_expected) for one in rivals
        ):
            return winner, "expected" if is_expected else "clear"
        return None

    def agree(self, first: Entry, second: Entry) -> bool:
        return abs(_gap(first, second)[0]) <= _tolerance(first, second)

    def beats(self, first: Entry, second: Entry) -> bool:
        gap, margin = _gap(first, second)
        return gap > max(margin, _tolerance(first, second))

    def is_clear(self, first: Entry, second: Entry) -> bool:
        """Whether more episodes could hardly change how these two compare."""
        gap, margin = _gap(first, second)
        return abs(gap) + margin <= _tolerance(first, second) or abs(gap) > max(
            margin, _tolerance(first, second)
        )

    def gain(self, entry: Entry) -> float:
        return entry.mean - float(self.random.mean())

    def progress(self, entry: Entry) -> float | None:
        """0 for a random policy, and 1 at the goal."""
        span = None if self.goal is None else self.goal - float(self.random.mean())
        return self.gain(entry) / span if span and span > 0 else None

    def has_learned(self, entry: Entry) -> bool:
        progress = self.progress(entry)
        spreads = self.gain(entry) / (float(self.random.std()) or np.inf)
        if progress is None:
            return bool(self.gain(entry) > 2 * self.random.std())
        return progress > 0.2 or (progress > 0.1 and spreads > 4)

    def is_trained(self, entry: Entry) -> bool:
        return (self.progress(entry) or 0) >= _TRAINED

    def overwhelms(self, first: Entry, second: Entry) -> bool:
        is_far_ahead = self.beats(first, second) and self.gain(second) < _FAR_BEHIND * self.gain(first)
        return self.has_learned(first) and is_far_ahead

    def _holds(self, expected: Entry, leader: Entry) -> bool:
        """Of several rare readings, one is often a little ahead of a half-trained network's own."""
        is_slight = self.gain(expected) > _SLIGHTLY_BEHIND * self.gain(leader) and not self.is_trained(leader)
        return expected.odds == Odds.EXPECTED and leader.odds == Odds.RARE and is_slight

    def _ties(self, first: Entry, rival: Entry) -> bool:
        """Half-trained, two likely readings may reach one mean by different play, so each episode counts."""
        if self.is_trained(first) or rival.odds > Odds.COMMON:
            return self.agree(first, rival)
        count = min(len(first.returns), len(rival.returns))
        gaps = np.abs(first.returns[:count] - rival.returns[:count])
        return float(gaps.mean()) <= max(_NEGLIGIBLE * abs(first.mean), 0.1 * float(self.random.std()))

    def _rules_out(self, winner: Entry, rival: Entry, is_well_founded: bool) -> bool:
        is_solved = (self.progress(winner) or 0) >= _SOLVED
        same_network = winner.reading.activation == rival.reading.activation
        if rival.is_underpowered:
            # A network that was trained with too little force often plays better with all of it.
            enough = _HALF_TRAINED if same_network or rival.odds <= Odds.COMMON else _TRAINED
            return is_solved and (self.progress(rival) or 0) < enough
        if not is_solved:
            return self.overwhelms(winner, rival) or (is_well_founded and rival.odds == Odds.RARE)
        if rival.odds > winner.odds:
            return True
        if not same_network and winner.reading.action_scale is None:
            # With discrete actions, a half-trained network may solve its task under a wrong activation.
            return not self.has_learned(rival)
        if not self.is_trained(rival):
            return True
        return same_network and winner.odds <= Odds.COMMON and self.beats(winner, rival)

    def _by_log(self, entries: Sequence[Entry]) -> Entry | None:
        """A log may be of a later moment than the file, so it cannot outvote what the weights show."""
        if self.logged is None:
            return None
        level = self.logged.mean

        def distance(entry: Entry) -> float:
            # The logged mean is of few episodes too: ten, as a rule.
            error = float(entry.returns.std()) * (1 / len(entry.returns) + 1 / 10) ** 0.5
            return abs(entry.mean - level) / max(_NEGLIGIBLE * abs(level), 2 * error, 1e-9)

        near = [one for one in entries if distance(one) <= 1.5]
        if not near or distance(near[0]) > 1 or not all(self._ties(near[0], one) for one in near):
            return None
        return near[0] if near[0].odds <= Odds.COMMON and self.has_learned(near[0]) else None


def _gap(first: Entry, second: Entry) -> tuple[float, float]:
    """The mean difference on their shared seeds, and half the width of its 95% interval."""
    count = min(len(first.returns), len(second.returns))
    differences = first.returns[:count] - second.returns[:count]
    error = float(differences.std(ddof=1)) / np.sqrt(count)
    return float(differences.mean()), float(t_quantile(0.95, count - 1) * error)


def _tolerance(first: Entry, second: Entry) -> float:
    """5% of the mean, or about the standard error of the 20 episodes that will be shown."""
    spread = min(float(first.returns.std()), float(second.returns.std()))
    return max(_NEGLIGIBLE * max(abs(first.mean), abs(second.mean)), 0.25 * spread)
