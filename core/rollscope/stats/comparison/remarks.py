"""The notes that travel with a comparison: what was left out, guessed, skipped or unequal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from rollscope.files import short_path
from rollscope.formats.logs.names import spoken
from rollscope.stats.comparison.budgets import Budgets
from rollscope.stats.comparison.contest import Scores
from rollscope.stats.comparison.options import EVALUATION_RUNS, Options
from rollscope.stats.comparison.panel import Panel, Scale
from rollscope.stats.comparison.scoring import ScoredRun
from rollscope.stats.comparison.wording import counted, listed

_MOST_OF_A_KIND = 8
_UNEQUAL_SCALES = 5


def capped(notes: Sequence[str], what: str) -> list[str]:
    if len(notes) <= _MOST_OF_A_KIND:
        return list(notes)
    return [*notes[: _MOST_OF_A_KIND - 1], f"And {len(notes) - _MOST_OF_A_KIND + 1:,} more {what}."]


def about_runs(runs: Sequence[ScoredRun]) -> Iterator[str]:
    left_out = [f"Left out {short_path(run.log.id)} ({run.left_out})." for run in runs if run.left_out]
    yield from capped(left_out, "runs were left out; the table of runs gives each reason")
    if asked := sum(run.score is not None and run.status in ("crashed", "unfinished") for run in runs):
        yield f"The scores include {counted(asked, 'crashed or unfinished run')}, as asked."
    own = (
        note if run.log.path in note or run.log.id != run.log.path else f"{short_path(run.log.path)}: {note}"
        for run in runs
        for note in run.log.notes
    )
    yield from capped(list(dict.fromkeys(own)), "notes on single logs are in the table of runs")
    if skipped := [run.log.skipped for run in runs if run.log.skipped]:
        yield f"Rows or values skipped in all: {sum(skipped):,}, in {counted(len(skipped), 'run')}."
    guessed = Counter(key for run in runs for key in sorted(run.log.guessed))
    if guessed:
        count = counted(sum(bool(run.log.guessed) for run in runs), "run")
        yield f"For {count} with no config to say, the {listed(guessed)} came from the name or path."
    metrics = defaultdict(set)
    for run in runs:
        if run.score is not None and EVALUATION_RUNS not in run.log.series:
            metrics[str(run.metric)].add(run.arena)
    if len(metrics) > 1:
        uses = "; ".join(f"{metric} on {listed(sorted(arenas))}" for metric, arenas in metrics.items())
        yield f"Each task is scored by the return that most of its runs logged: {uses}."


def about_budgets(budgets: Mapping[str, Budgets]) -> Iterator[str]:
    for arena, own in budgets.items():
        if own.shared_step is not None:
            outcome = f"All are scored as they stood at {own.shared_step:,.0f} (--whole-runs turns this off)."
        else:
            outcome = "Each is scored at its own end."
        span = f"from {own.shortest:,.0f} to {own.longest:,.0f} {own.unit}"
        yield f"On {arena} the budgets differ, {span}. {outcome}"


def about_scores(
    scores: Scores, panel: Panel, scales: Mapping[str, Scale], options: Options, asked: Options
) -> Iterator[str]:
    names, arenas = (list(dict.fromkeys(key[side] for key in scores)) for side in (0, 1))
    if single := sum(len(values) == 1 for values in scores.values()):
        yield f"{single} of {len(scores)} scores rest on one seed, which gives no interval."
    if flat := [
        f"{spoken(name)} on {arena}"
        for (name, arena), own in scores.items()
        if len(own) > 1 and own.min() == own.max()
    ]:
        yield f"Every seed scored the same for {listed(flat)}. A further seed may not."
    outside = [spoken(name) for name in names if name not in panel.names] + [
        each for each in arenas if each not in panel.arenas
    ]
    if panel.names and outside:
        yield (
            f"Not everything ran on every task. The verdict and the aggregates cover "
            f"{listed(map(spoken, panel.names), 6)} on {listed(panel.arenas, 6)}, "
            f"and leave out {listed(outside, 6)}."
        )
    if unscaled := [arena for arena in panel.arenas if arena not in scales]:
        cause = "no reference scores" if options.normalise == "reference" else "a missing or zero baseline"
        yield f"The aggregates leave out {listed(unscaled)}, which cannot be normalised with {cause}."
    if asked.normalise == "none" and len(panel.arenas) > 1:
        means = [median(float(scores[name, arena].mean()) for name in panel.names) for arena in panel.arenas]
        if min(means) < 0 < max(means) or max(map(abs, means)) > _UNEQUAL_SCALES * min(map(abs, means)):
            yield "The tasks seem to be on different scales, and were pooled without normalising, as asked."
    if options.normalise in ("min-max", "baseline") and len(panel.names) > 1:
        yield f"The {options.normalise} scale comes from these same runs, and the intervals take it as fixed."
    if options.normalise == "none" and options.statistic == "optimality_gap":
        yield "The optimality gap is the shortfall from a score of 1, which suits only normalised scores."
    if options.interval == "percentile":
        yield "Percentile bootstrap intervals are too narrow at few seeds. The verdict does not use them."
