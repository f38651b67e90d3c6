"""One policy under each variation, with the verdict on each cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Self

from rollscope.errors import UsageError
from rollscope.robustness.breaking import (
    FEWEST_EPISODES,
    BreakingPoint,
    Verdict,
    breaking_line,
    breaking_points,
    judge,
)
from rollscope.robustness.options import BreakOptions, Value, value_text, vary_text
from rollscope.robustness.request import Axis, PlannedCell, PolicyPlan
from rollscope.rollouts.results import Rollout
from rollscope.stats.intervals import Estimate
from rollscope.wording import counted, listed


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One policy at one setting."""

    vary: dict[str, Value]
    rollout: Rollout
    verdict: Verdict | None
    """None if it failed or has not finished, or if the policy has no breaking line."""

    @property
    def policy(self) -> str:
        return self.rollout.policy

    @property
    def returns(self) -> list[float]:
        return self.rollout.returns

    @property
    def score(self) -> Estimate | None:
        """Its mean, once every episode is in."""
        return self.rollout.score if is_whole(self.rollout) else None

    @property
    def derived(self) -> dict[str, Any]:
        """What else was set, because it follows from `vary`."""
        spec = self.rollout.record.spec
        return {one.name: one.value for one in (spec.env.variations if spec else ()) if one.derived}


@dataclass(frozen=True, kw_only=True, eq=False)
class Sweep:
    plan: PolicyPlan
    nominal: Rollout
    random: Rollout | None
    line: dict[int, float] | None
    """For each seed, the score past which the policy counts as broken."""
    alone: tuple[Cell, ...]
    """Each value of each name, with nothing else varied."""
    grid: tuple[Cell, ...]

    @classmethod
    def of(cls, plan: PolicyPlan, rollouts: Mapping[str, Rollout], breaking: BreakOptions) -> Self:
        nominal, random = rollouts[plan.nominal], rollouts.get(plan.random or "")
        sign, line = nominal.metric.sign, None
        if breaking.threshold is not None:
            # A policy that is past the line to begin with was not broken by a variation.
            level = dict.fromkeys(nominal.record.seeds, breaking.threshold)
            line = level if is_whole(nominal) and judge(nominal.by_seed(), level, sign) == "holds" else None
        elif random is not None and is_whole(nominal) and is_whole(random):
            line = breaking_line(nominal.by_seed(), random.by_seed(), breaking.drop, sign)
        sizes = {axis.name: len(axis.values) for axis in plan.axes}

        def judged(cell: PlannedCell) -> Cell:
            rollout, verdict = rollouts[cell.rollout], None
            if line is not None and is_whole(rollout):
                # A curve's verdicts hold together, and so do a map's.
                family = (
                    len({one.rollout for one in (*plan.alone, *plan.grid)})
                    if plan.grid
                    else sizes[next(iter(cell.vary))]
                )
                verdict = "holds" if rollout is nominal else judge(rollout.by_seed(), line, sign, family)
            return Cell(vary=cell.vary, rollout=rollout, verdict=verdict)

        alone, grid = (tuple(map(judged, cells)) for cells in (plan.alone, plan.grid))
        return cls(plan=plan, nominal=nominal, random=random, line=line, alone=alone, grid=grid)

    @property
    def name(self) -> str:
        return self.nominal.name

    @property
    def name_and_score(self) -> str:
        score = self.cell({}).score
        return f"{self.name} (usually {self.nominal.metric.text(score.value)})" if score else self.name

    @property
    def error(self) -> str | None:
        return self.nominal.error or self.plan.error

    @property
    def cells(self) -> tuple[Cell, ...]:
        """Those that were asked for."""
        return self.grid or self.alone

    @property
    def level(self) -> float | None:
        """The mean of `line`."""
        return fmean(self.line.values()) if self.line else None

    @property
    def levels_text(self) -> str:
        levels = {
            "with nothing varied": self.nominal.score,
            "for random actions": self.random and self.random.score,
        }
        text = self.nominal.metric.text
        parts = [f"{text(score.value)} {words}" for words, score in levels.items() if score]
        return ", ".join(parts + [f"broken past {text(self.level)}"] * bool(self.line))

    def curve(self, name: str) -> list[Cell]:
        return [cell for cell in self.alone if name in cell.vary]

    def cell(self, vary: Mapping[str, Value]) -> Cell:
        if found := next((cell for cell in (*self.alone, *self.grid) if cell.vary == vary), None):
            return found
        if not vary:
            return Cell(vary={}, rollout=self.nominal, verdict=None)
        tried = "; ".join(f"{axis.name} {', '.join(map(str, axis.values))}" for axis in self.plan.axes)
        raise UsageError(f"{self.name} was not tried with {vary_text(vary)}. Choose from: {tried}.")

    @cached_property
    def points(self) -> list[BreakingPoint]:
        return [
            point
            for axis in (self.plan.axes if self.line else ())
            for point in breaking_points(
                axis, {cell.vary[axis.name]: cell.verdict for cell in self.curve(axis.name)}
            )
        ]

    def telling_cell(self, name: str | None = None) -> Cell | None:
        """The first at which it breaks, or else its worst."""
        for point in self.points:
            if point.breaks_at is not None and name in (None, point.name):
                return self.cell({point.name: point.breaks_at})
        sign = self.nominal.metric.sign
        cells = [
            (sign * cell.score.value, cell)
            for cell in (self.curve(name) if name else self.cells)
            if cell.score
        ]
        return min(cells, key=lambda pair: pair[0])[1] if cells else None

    def finding(self, axes: Sequence[Axis], *, in_full: bool) -> str:
        """What follows the policy's name in a sentence."""
        points = [point for point in self.points if any(point.name == axis.name for axis in axes)]
        broken = [point for point in points if point.broken]
        if self.error:
            return "could not be tested"
        if not is_whole(self.nominal) or any(not (is_whole(one) or one.error) for one in self._needed(axes)):
            return "is not yet fully tested"
        if self.line is None:
            return "has no breaking point"
        if self.grid and len(axes) == 2:
            count = sum(cell.verdict == "broken" for cell in self.grid)
            alone = f", and at {listed([one.where for one in broken], 4)} alone" if broken and in_full else ""
            if count:
                return f"breaks in {count} of {counted(len(self.grid), 'combination')}{alone}"
            if not broken:
                return (
                    "holds in every combination"
                    if all(one.verdict == "holds" for one in self.grid)
                    else "is not shown to break"
                )
        if not broken:
            if any(verdict != "holds" for point in points for verdict in point.verdicts):
                return "is not shown to break"
            what = axes[0].name if len(axes) == 1 else f"{len(axes)} variations"
            return f"holds at every value of {what} that was tried"
        places = listed([point.where for point in broken], 4)
        if len(axes) > 2:
            share = f"breaks under {len({point.name for point in broken})} of {len(axes)} variations"
            return f"{share}, at {places}" if in_full else share
        held = points[0].holds_to if in_full and len(points) == 1 else None
        return f"breaks at {places}" + ("" if held is None else f", and still holds at {value_text(held)}")

    def _needed(self, axes: Sequence[Axis]) -> list[Rollout]:
        cells = [
            *(cell for axis in axes for cell in self.curve(axis.name)),
            *(self.grid if len(axes) == 2 else ()),
        ]
        return [*(cell.rollout for cell in cells), *filter(None, [self.random])]

    def notes(self, breaking: BreakOptions) -> list[str]:
        if self.error:
            return [self.error]
        failures = {cell.rollout.id: cell for cell in (*self.alone, *self.grid) if cell.rollout.error}
        notes = [*self.nominal.notes, *self.plan.notes, *self._why_no_line(breaking)]
        varied = {
            cell.rollout.id: cell.rollout for cell in self.cells if cell.rollout is not self.nominal
        }.values()
        if capped := sum(any(summary.capped for summary in one.summaries) for one in varied):
            notes.append(
                f"In {counted(capped, 'setting')}, episodes were capped, so their returns are partial."
            )
        if gaps := sum(len(one.by_seed()) < len(one.seeds) for one in varied):
            notes.append(
                f"In {counted(gaps, 'setting')}, episodes with no {self.nominal.metric.name} are left out."
            )
        return notes + [
            f"With {vary_text(cell.vary)} there is no score: {cell.rollout.error}"
            for cell in failures.values()
        ]

    def _why_no_line(self, breaking: BreakOptions) -> list[str]:
        metric, random = self.nominal.metric, self.random
        if self.line is not None or not is_whole(self.nominal):
            return []
        if len(self.nominal.by_seed()) < FEWEST_EPISODES:
            return [f"A breaking point needs at least {FEWEST_EPISODES} episodes."]
        no_lead = f"With nothing varied, its {metric.label} is not clearly better than"
        if breaking.threshold is not None:
            return [f"{no_lead} {metric.text(breaking.threshold)}."]
        advice = "Say what score counts as broken (--threshold)."
        if random is None or random.error:
            return [
                f"Random actions could not be scored, so nothing shows what a broken policy gets. {advice}"
            ]
        return [f"{no_lead} that of random actions. {advice}"] if is_whole(random) else []


def is_whole(rollout: Rollout) -> bool:
    """The first episodes to finish are the short ones, so a part of them is no fair sample."""
    return not rollout.error and len(rollout.summaries) == rollout.record.episodes
