"""The notes that travel with a comparison: what was left out, guessed, skipped or unequal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from rollscope.files import short_path
from rollscope.formats.logs.names import spoken
from rollscope.formats.logs.run import CUT_SHORT
from rollscope.seeds.analysis.budgets import Budgets
from rollscope.seeds.analysis.duels import Scores
from rollscope.seeds.analysis.panel import Panel, Scale
from rollscope.seeds.analysis.scoring import ScoredRun
from rollscope.seeds.options import EVALUATION_RUNS, CompareOptions
from rollscope.wording import counted, listed

_MOST_OF_A_KIND = 2
_MOST_LISTED = 8
_UNEQUAL_SCALES = 5


def capped(notes: Sequence[str], more: str) -> list[str]:
    """Of many notes that are alike, the first stands for all. `more` has a place for how many others."""
    if len(notes) <= _MOST_OF_A_KIND:
        return list(notes)
    return [f"{notes[0]} {more.format(f'{len(notes) - 1:,}')}"]


def about_runs(runs: Sequence[ScoredRun]) -> Iterator[str]:
    left_out = defaultdict(list)
    for run in runs:
        if run.left_out:
            left_out[run.left_out.partition(":")[0]].append(
                f"Left out {short_path(run.log.id)} ({run.left_out})."
            )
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
    outside = [spoken(name) for name in names if name not in panel.names] + [
        each for each in tasks if each not in panel.tasks
    ]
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
