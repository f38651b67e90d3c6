"""Scores the runs, and gathers the estimates, tests, verdict and notes of one comparison."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.series import Floats
from rollscope.formats.walk import natural_order
from rollscope.seeds.analysis.budgets import Budgets, at_shared_steps
from rollscope.seeds.analysis.duels import Duel, compare_pairs
from rollscope.seeds.analysis.notes import about_budgets, about_runs, about_scores, capped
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
from rollscope.seeds.options import CompareOptions
from rollscope.stats.aggregates import estimate
from rollscope.stats.improvement import probability_of_improvement
from rollscope.stats.intervals import Estimate
from rollscope.stats.methods import Statistic
from rollscope.stats.ranges import Range


@dataclass(frozen=True, kw_only=True, eq=False)
class SeedScores:
    """The seeds of one algorithm on one task."""

    name: str
    task: str
    runs: tuple[ScoredRun, ...]
    scores: Floats
    estimate: Estimate
    """In the task's own units."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Analysis:
    asked: CompareOptions
    options: CompareOptions
    """As `asked`, with an `auto` normalisation settled."""
    runs: tuple[ScoredRun, ...]
    cells: Mapping[tuple[str, str], SeedScores]
    """By name and task."""
    panel: Panel
    scales: Mapping[str, Scale]
    ranges: Mapping[str, Range]
    """The possible scores in each task, in its own units."""
    budgets: Mapping[str, Budgets]
    """For the tasks where they differ."""
    duels: tuple[Duel, ...]
    verdict: Verdict
    notes: tuple[str, ...]

    @cached_property
    def tasks(self) -> list[str]:
        """Those of the panel first."""
        return list(dict.fromkeys([*self.panel.tasks, *(run.task for run in self.runs)]))

    @cached_property
    def compared_tasks(self) -> list[str]:
        """Those where there is something to compare; all of them if there is none."""
        algorithms = Counter(task for _, task in self.cells)
        return [task for task in self.tasks if algorithms[task] > 1] or self.tasks

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.panel.names, *(run.name for run in self.runs)]))

    @cached_property
    def runs_by_path(self) -> list[ScoredRun]:
        return sorted(self.runs, key=lambda run: natural_order(run.log.id))

    @cached_property
    def places(self) -> dict[ScoredRun, int]:
        """Each run's index in `runs`."""
        return {run: place for place, run in enumerate(self.runs)}

    @property
    def aggregated_tasks(self) -> list[str]:
        return [task for task in self.panel.tasks if task in self.scales]

    @property
    def is_self_scaled(self) -> bool:
        """One algorithm, scaled by default against nothing but itself, lands mid-scale on every task."""
        return (
            len(self.panel.names) == 1 and self.asked.normalise == "auto" and self.options.normalise != "none"
        )

    @property
    def normalised_ranges(self) -> list[Range]:
        """One for each of `aggregated_tasks`."""
        return [
            self.ranges[task].rescaled(self.scales[task].zero, self.scales[task].unit)
            for task in self.aggregated_tasks
        ]

    def normalised(self, task: str, values: Floats) -> Floats:
        return (values - self.scales[task].zero) / self.scales[task].unit

    def strata(self) -> dict[str, list[Floats]]:
        """Normalised scores of the panel: for each name, one array for each of the same tasks."""
        tasks = self.aggregated_tasks
        return {
            name: [self.normalised(task, self.cells[name, task].scores) for task in tasks]
            for name in (self.panel.names if tasks else ())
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
            name: [sign * self.cells[name, task].scores for task in self.panel.tasks]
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


def analyse(logs: Sequence[RunLog], asked: CompareOptions) -> Analysis:
    places, placement_notes = place_runs(logs, asked)
    runs = sorted(
        score_runs(logs, places, asked),
        key=lambda run: (natural_order(run.name), natural_order(run.task), run.log.seed or 0),
    )
    runs, budgets = at_shared_steps(runs, asked)
    by_task = defaultdict(list)
    for run in runs:
        by_task[run.task].append(run)
    ranges = {task: possible_scores(own, asked) for task, own in by_task.items()}
    scored = [run for run in runs if run.score is not None]
    members = defaultdict(list)
    for run in scored:
        members[run.name, run.task].append(run)
    cells = {key: _cell(own, asked, ranges[key[1]]) for key, own in members.items()}
    scores = {key: cell.scores for key, cell in cells.items()}
    panel = choose_panel({key: len(values) for key, values in scores.items()})
    options = asked
    if asked.normalise == "auto":
        options = replace(asked, normalise=usual_normalisation(scored, panel, asked))
    scales = find_scales(scored, options)
    diverged = Counter((run.name, run.task) for run in runs if run.status == "diverged")
    duels = compare_pairs(scores, panel, options, diverged)
    verdict = give_verdict(scores, panel, duels, options, budgets, diverged)
    notes = (
        *capped(placement_notes, "The settings differ within {} more sets of runs."),
        *about_budgets(budgets),
        *about_scores(scores, panel, scales, options, asked),
        *about_runs(runs),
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


def _cell(runs: Sequence[ScoredRun], options: CompareOptions, within: Range) -> SeedScores:
    scores = np.array([run.score for run in runs], dtype=float)
    found = estimate(
        [scores],
        options.statistic_within_task,
        method=options.interval,
        confidence=options.confidence,
        within=[within],
    )
    return SeedScores(name=runs[0].name, task=runs[0].task, runs=tuple(runs), scores=scores, estimate=found)
