"""Runs in; scores, estimates, duels, a verdict and notes out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import Floats
from rollscope.formats.walk import natural_order
from rollscope.seeds.analysis import remarks
from rollscope.seeds.analysis.budgets import Budgets, at_shared_steps
from rollscope.seeds.analysis.contest import Duel, hold_duels
from rollscope.seeds.analysis.panel import (
    Panel,
    Scale,
    choose_panel,
    find_scales,
    possible_scores,
    usual_normalisation,
)
from rollscope.seeds.analysis.placement import place_runs
from rollscope.seeds.analysis.scoring import ScoredRun, score_runs
from rollscope.seeds.analysis.verdict import Verdict, give_verdict
from rollscope.seeds.options import Options
from rollscope.stats.aggregates import Statistic, estimate
from rollscope.stats.improvement import probability_of_improvement
from rollscope.stats.intervals import Estimate
from rollscope.stats.ranges import Range


@dataclass(frozen=True, kw_only=True, eq=False)
class Cell:
    """The seeds of one algorithm on one task."""

    name: str
    arena: str
    runs: tuple[ScoredRun, ...]
    scores: Floats
    estimate: Estimate
    """In the task's own units."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Analysis:
    asked: Options
    options: Options
    """As `asked`, with an `auto` normalisation settled."""
    runs: tuple[ScoredRun, ...]
    cells: Mapping[tuple[str, str], Cell]
    """By name and arena."""
    panel: Panel
    scales: Mapping[str, Scale]
    ranges: Mapping[str, Range]
    """The possible scores in each arena, in its own units."""
    budgets: Mapping[str, Budgets]
    """For the arenas where they differ."""
    duels: tuple[Duel, ...]
    verdict: Verdict
    notes: tuple[str, ...]

    @cached_property
    def arenas(self) -> list[str]:
        """Those of the panel first."""
        return list(dict.fromkeys([*self.panel.arenas, *(run.arena for run in self.runs)]))

    @cached_property
    def contested_arenas(self) -> list[str]:
        """Those where there is something to compare; all of them if there is none."""
        entrants = Counter(arena for _, arena in self.cells)
        return [arena for arena in self.arenas if entrants[arena] > 1] or self.arenas

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.panel.names, *(run.name for run in self.runs)]))

    @property
    def aggregated_arenas(self) -> list[str]:
        return [arena for arena in self.panel.arenas if arena in self.scales]

    @property
    def is_self_scaled(self) -> bool:
        """One algorithm, scaled by default against nothing but itself, lands mid-scale on every task."""
        return (
            len(self.panel.names) == 1 and self.asked.normalise == "auto" and self.options.normalise != "none"
        )

    @property
    def normalised_ranges(self) -> list[Range]:
        """One for each of `aggregated_arenas`."""
        return [
            self.ranges[arena].rescaled(self.scales[arena].zero, self.scales[arena].unit)
            for arena in self.aggregated_arenas
        ]

    def normalised(self, arena: str, values: Floats) -> Floats:
        return (values - self.scales[arena].zero) / self.scales[arena].unit

    def strata(self) -> dict[str, list[Floats]]:
        """Normalised scores of the panel: for each name, one array for each of the same tasks."""
        arenas = self.aggregated_arenas
        return {
            name: [self.normalised(arena, self.cells[name, arena].scores) for arena in arenas]
            for name in (self.panel.names if arenas else ())
        }

    def aggregate(self, statistic: Statistic) -> dict[str, Estimate]:
        method, confidence = self.options.interval, self.options.confidence
        return {
            name: estimate(
                strata, statistic, method=method, confidence=confidence, within=self.normalised_ranges
            )
            for name, strata in self.strata().items()
        }

    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """For each pair of the panel, the likelier winner first. No scale is needed, so none is used."""
        sign = -1 if self.options.lower_is_better else 1
        strata = {
            name: [sign * self.cells[name, arena].scores for arena in self.panel.arenas]
            for name in self.panel.names
        }
        method, confidence = self.options.interval, self.options.confidence
        found = {}
        for first, second in combinations(strata, 2):
            chance = probability_of_improvement(
                strata[first], strata[second], method=method, confidence=confidence
            )
            if chance.value >= 0.5:
                found[first, second] = chance
            else:
                low, high = (None if bound is None else 1 - bound for bound in (chance.high, chance.low))
                found[second, first] = Estimate(1 - chance.value, low, high, chance.n)
        return found


def analyse(logs: Sequence[RunLog], asked: Options) -> Analysis:
    places, placement_notes = place_runs(logs, asked)
    runs = sorted(
        score_runs(logs, places, asked),
        key=lambda run: (natural_order(run.name), natural_order(run.arena), run.log.seed or 0),
    )
    runs, budgets = at_shared_steps(runs, asked)
    by_arena = defaultdict(list)
    for run in runs:
        by_arena[run.arena].append(run)
    ranges = {arena: possible_scores(own, asked) for arena, own in by_arena.items()}
    scored = [run for run in runs if run.score is not None]
    members = defaultdict(list)
    for run in scored:
        members[run.name, run.arena].append(run)
    cells = {key: _cell(own, asked, ranges[key[1]]) for key, own in members.items()}
    scores = {key: cell.scores for key, cell in cells.items()}
    panel = choose_panel({key: len(values) for key, values in scores.items()})
    options = asked
    if asked.normalise == "auto":
        options = replace(asked, normalise=usual_normalisation(scored, panel, asked))
    scales = find_scales(scored, options)
    diverged = Counter((run.name, run.arena) for run in runs if run.status == "diverged")
    duels = hold_duels(scores, panel, options, diverged)
    verdict = give_verdict(scores, panel, duels, options, budgets, diverged)
    notes = (
        *remarks.capped(placement_notes, "The settings differ within {} more sets of runs."),
        *remarks.about_budgets(budgets),
        *remarks.about_scores(scores, panel, scales, options, asked),
        *remarks.about_runs(runs),
    )
    return Analysis(
        asked=asked,
        options=options,
        runs=tuple(runs),
        cells=cells,
        panel=panel,
        scales=scales,
        ranges=ranges,
        budgets=budgets,
        duels=tuple(duels),
        verdict=verdict,
        notes=notes,
    )


def _cell(runs: Sequence[ScoredRun], options: Options, within: Range) -> Cell:
    scores = np.array([run.score for run in runs], dtype=float)
    found = estimate(
        [scores],
        options.statistic_within_task,
        method=options.interval,
        confidence=options.confidence,
        within=[within],
    )
    return Cell(name=runs[0].name, arena=runs[0].arena, runs=tuple(runs), scores=scores, estimate=found)
