"""Scores the runs, and gathers the estimates, tests, verdict and notes of one comparison."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from statistics import median

import numpy as np

from rollscope.files import short_path
from rollscope.formats.logs.names import spoken
from rollscope.formats.logs.run import CUT_SHORT, RunLog
from rollscope.formats.logs.series import Floats
from rollscope.formats.walk import natural_order
from rollscope.seeds.analysis.panel import (
    Panel,
    Scale,
    choose_panel,
    find_scales,
    possible_scores,
    usual_normalisation,
)
from rollscope.seeds.analysis.placement import place_runs
from rollscope.seeds.analysis.scoring import Budgets, ScoredRun, at_shared_steps, score_runs
from rollscope.seeds.analysis.verdict import (
    Duel,
    Scores,
    Verdict,
    compare_pairs,
    give_verdict,
    with_divergences,
)
from rollscope.seeds.options import EVALUATION_RUNS, CompareOptions
from rollscope.stats.aggregates import estimate
from rollscope.stats.duels import probability_of_improvement
from rollscope.stats.intervals import Estimate, Range
from rollscope.stats.methods import Statistic
from rollscope.wording import counted, listed

_MOST_OF_A_KIND = 2
_MOST_LISTED = 8
_UNEQUAL_SCALES = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class SeedScores:
    """The seeds of one algorithm on one task."""

    name: str
    task: str
    runs: tuple[ScoredRun, ...]
    scores: Floats
    estimate: Estimate
    """In the task's own units."""


@dataclass(frozen=True, eq=False)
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
        by_default = self.asked.normalise == "auto" and self.options.normalise != "none"
        return by_default and len(self.panel.names) == 1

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
        method, confidence, within = self.options.interval, self.options.confidence, self.normalised_ranges
        return {
            name: estimate(strata, statistic, method=method, confidence=confidence, within=within)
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
    runs = score_runs(logs, places, asked)
    runs.sort(key=lambda run: (natural_order(run.name), natural_order(run.task), run.log.seed or 0))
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
    verdict = with_divergences(give_verdict(scores, panel, duels, options, budgets), diverged)
    notes = (
        *capped(placement_notes, "The settings differ within {} more sets of runs."),
        *about_budgets(budgets),
        *about_scores(scores, panel, scales, options, asked),
        *about_runs(runs),
    )
    return Analysis(
        asked, options, tuple(runs), cells, panel, scales, ranges, budgets, tuple(duels), verdict, notes
    )


def _cell(runs: Sequence[ScoredRun], options: CompareOptions, within: Range) -> SeedScores:
    scores = np.array([run.score for run in runs], dtype=float)
    statistic, method = options.statistic_within_task, options.interval
    found = estimate([scores], statistic, method=method, confidence=options.confidence, within=[within])
    return SeedScores(name=runs[0].name, task=runs[0].task, runs=tuple(runs), scores=scores, estimate=found)


def capped(notes: Sequence[str], more: str) -> list[str]:
    """Of many notes that are alike, the first stands for all. `more` has a place for how many others."""
    if len(notes) <= _MOST_OF_A_KIND:
        return list(notes)
    return [f"{notes[0]} {more.format(f'{len(notes) - 1:,}')}"]


def about_runs(runs: Sequence[ScoredRun]) -> Iterator[str]:
    left_out = defaultdict(list)
    for run in runs:
        if run.left_out:
            cause = run.left_out.partition(":")[0]
            left_out[cause].append(f"Left out {short_path(run.log.id)} ({run.left_out}).")
    for alike in left_out.values():
        yield from capped(alike, "So were {} more like it; the table of runs names each.")
    if asked := sum(run.score is not None and run.status in CUT_SHORT for run in runs):
        yield f"The scores include {counted(asked, 'crashed or unfinished run')}, as asked."
    kinds: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for note in run.log.notes:
            is_placed = run.log.path in note or run.log.id != run.log.path
            kind = re.sub(r"\S*[\d/.]\S+|\d", "", note)  # Without its counts and paths.
            kinds[kind][note if is_placed else f"{short_path(run.log.path)}: {note}"] = None
    for notes in list(kinds.values())[:_MOST_LISTED]:
        yield from capped(list(notes), "The table of runs has {} more notes like it.")
    if len(kinds) > _MOST_LISTED:
        yield "The table of runs has more notes on single logs."
    if len(skipped := [run.log.skipped for run in runs if run.log.skipped]) > 1:
        yield f"Rows or values skipped in all: {sum(skipped):,}, in {counted(len(skipped), 'run')}."
    guessed = Counter(key for run in runs for key in sorted(run.log.guessed))
    if guessed:
        count = counted(sum(bool(run.log.guessed) for run in runs), "run")
        yield f"For {count} with no config to say, the {listed(guessed)} came from the name or path."
    metrics = defaultdict(set)
    for run in runs:
        if run.score is not None and EVALUATION_RUNS not in run.log.series:
            metrics[str(run.metric)].add(run.task)
    if len(metrics) > 1:
        uses = "; ".join(f"{metric} on {listed(sorted(tasks))}" for metric, tasks in metrics.items())
        yield f"Each task is scored by the return that most of its runs logged: {uses}."


def about_budgets(budgets: Mapping[str, Budgets]) -> Iterator[str]:
    if shared := [
        f"{task} at {own.shared_step:,.0f} of up to {own.longest:,.0f} {own.unit}"
        for task, own in budgets.items()
        if own.shared_step is not None
    ]:
        yield (
            "The budgets differ, so runs are scored at a step that all reached (--whole-runs turns this "
            f"off): {listed(shared, _MOST_LISTED)}."
        )
    if apart := [
        f"{task} from {own.shortest:,.0f} to {own.longest:,.0f} {own.unit}"
        for task, own in budgets.items()
        if own.shared_step is None
    ]:
        yield f"The budgets differ, and each run is scored at its own end: {listed(apart, _MOST_LISTED)}."


def about_scores(
    scores: Scores, panel: Panel, scales: Mapping[str, Scale], options: CompareOptions, asked: CompareOptions
) -> Iterator[str]:
    names, tasks = (list(dict.fromkeys(key[side] for key in scores)) for side in (0, 1))
    if single := sum(len(values) == 1 for values in scores.values()):
        yield f"{single} of {len(scores)} scores rest on one seed, which gives no interval."
    if flat := [
        f"{spoken(name)} on {task}"
        for (name, task), own in scores.items()
        if len(own) > 1 and own.min() == own.max()
    ]:
        yield f"Every seed scored the same for {listed(flat)}. A further seed may not."
    outside = [spoken(name) for name in names if name not in panel.names]
    outside += [task for task in tasks if task not in panel.tasks]
    if panel.names and outside:
        yield (
            f"Not everything ran on every task. The verdict and the aggregates cover "
            f"{listed(map(spoken, panel.names), 6)} on {listed(panel.tasks, 6)}, "
            f"and leave out {listed(outside, 6)}."
        )
    if unscaled := [task for task in panel.tasks if task not in scales]:
        cause = "no reference scores" if options.normalise == "reference" else "a missing or zero baseline"
        yield f"The aggregates leave out {listed(unscaled)}, which cannot be normalised with {cause}."
    if asked.normalise == "none" and len(panel.tasks) > 1:
        means = [median(float(scores[name, task].mean()) for name in panel.names) for task in panel.tasks]
        if min(means) < 0 < max(means) or max(map(abs, means)) > _UNEQUAL_SCALES * min(map(abs, means)):
            yield "The tasks seem to be on different scales, and were pooled without normalising, as asked."
    if options.normalise in ("min-max", "baseline") and len(panel.names) > 1:
        yield f"The {options.normalise} scale comes from these same runs, and the intervals take it as fixed."
    if options.normalise == "none" and options.statistic == "optimality_gap":
        yield "The optimality gap is the shortfall from a score of 1, which suits only normalised scores."
    if options.interval == "percentile":
        yield "Percentile bootstrap intervals are too narrow at few seeds. The verdict does not use them."
