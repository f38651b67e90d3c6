"""When is a policy broken? When its mean score is past a line, beyond noise.

The line lies part of the way from the plain score to that of random actions. So it moves with any shift or
scale of the reward, and means the same for Pendulum's negative returns as for CartPole's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rollscope.robustness.options import Value, value_text
from rollscope.robustness.request import Axis
from rollscope.stats.intervals import mean_interval

Verdict = Literal["holds", "unclear", "broken"]
Side = Literal["below", "above"]
BySeed = Mapping[int, float]
FEWEST_EPISODES = 5
"""Where half of all episodes fail, five in a row do so 3% of the time. Fewer prove nothing."""


def judge(scores: BySeed, line: BySeed, sign: float = 1, comparisons: int = 1) -> Verdict:
    """Seed by seed, so that the line's own noise counts and the luck of the starts does not.

    Bonferroni's correction makes the verdicts of all `comparisons` hold together at 95%.

    >>> judge(dict.fromkeys(range(5), -900), dict.fromkeys(range(5), -700))
    'broken'
    """
    margins = sign * np.array([score - line[seed] for seed, score in scores.items() if seed in line])
    if len(margins) < FEWEST_EPISODES:
        return "unclear"
    found = mean_interval(margins, 1 - 0.05 / comparisons)
    low, high = (found.value if end is None else end for end in (found.low, found.high))
    return "broken" if high < 0 else "holds" if low > 0 else "unclear"


def breaking_line(nominal: BySeed, random: BySeed, drop: float, sign: float = 1) -> dict[int, float] | None:
    """None unless the policy is ahead of random actions beyond noise: it then has no lead to lose."""
    if judge(nominal, random, sign) != "holds":
        return None
    return {
        seed: (1 - drop) * score + drop * random[seed] for seed, score in nominal.items() if seed in random
    }


@dataclass(frozen=True, kw_only=True)
class BreakingPoint:
    """One policy, going one way from the nominal value of one name."""

    name: str
    side: Side | None
    """None for values that have no order."""
    values: tuple[Value, ...]
    """The nearest to the nominal one first."""
    verdicts: tuple[Verdict | None, ...]
    """None for a cell that failed or has not finished."""

    @property
    def broken(self) -> list[Value]:
        return [
            value for value, verdict in zip(self.values, self.verdicts, strict=True) if verdict == "broken"
        ]

    @property
    def breaks_at(self) -> Value | None:
        """The nearest value at which the policy is broken beyond noise."""
        return next(iter(self.broken), None)

    @property
    def holds_to(self) -> Value | None:
        """The furthest value up to which it holds beyond noise, at every value that was tried."""
        held = next((place for place, one in enumerate(self.verdicts) if one != "holds"), len(self.values))
        return self.values[held - 1] if held and self.side else None

    def row(self) -> dict[str, Any]:
        tried = {"values": self.values, "verdicts": self.verdicts}
        return {
            "name": self.name,
            "side": self.side,
            "holds_to": self.holds_to,
            "breaks_at": self.breaks_at,
            **tried,
        }

    @property
    def text(self) -> str:
        if self.side is None:
            held = all(one == "holds" for one in self.verdicts)
            return (
                f"breaks at {', '.join(map(value_text, self.broken))}"
                if self.broken
                else "holds"
                if held
                else "unclear"
            )
        if self.breaks_at is not None:
            return f"breaks at {value_text(self.breaks_at)}"
        if self.holds_to == self.values[-1]:
            return f"holds {'down' if self.side == 'below' else 'up'} to {value_text(self.holds_to)}"
        doubt = next(value for value, one in zip(self.values, self.verdicts, strict=True) if one != "holds")
        return f"unclear at {value_text(doubt)}"

    @property
    def where(self) -> str:
        """Where it is broken, such as `action_delay = 4`."""
        return f"{self.name} = {' or '.join(map(value_text, self.broken[: 1 if self.side else None]))}"


def breaking_points(axis: Axis, verdicts: Mapping[Value, Verdict | None]) -> list[BreakingPoint]:
    """One for each side of the nominal value on which a value was tried."""
    values: Sequence[Value] = [value for value in axis.values if value != axis.nominal]
    sides: dict[Side | None, Sequence[Value]] = {None: values}
    if axis.is_ordered:
        count = sum(float(value) < float(axis.nominal or 0) for value in values)
        sides = {"below": values[:count][::-1], "above": values[count:]}
    return [
        BreakingPoint(
            name=axis.name, side=side, values=tuple(own), verdicts=tuple(verdicts[one] for one in own)
        )
        for side, own in sides.items()
        if own
    ]
