"""Says which algorithm wins, from the logs, tables and rollouts that the user already has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from rollscope.errors import UsageError
from rollscope.files import PathLike, short_path
from rollscope.formats.items import Item
from rollscope.formats.logs.answers import Answers, Meaning
from rollscope.formats.logs.reference_scores import read_reference_scores
from rollscope.options import checked_arguments
from rollscope.progress import Progress
from rollscope.seeds.analysis.analysis import analyse
from rollscope.seeds.evaluation import (
    EvaluationPlan,
    find_evaluation,
    start_evaluation,
    with_checkpoints,
    with_fresh_scores,
)
from rollscope.seeds.options import EVALUATION_RUNS, Normalisation, Options
from rollscope.seeds.results import Comparison
from rollscope.seeds.run_sets import RunSet, RunSource, load_runs
from rollscope.stats.aggregates import IntervalMethod, Statistic
from rollscope.stats.run_scores import DEFAULT_AGGREGATE
from rollscope.wording import listed
from rollscope.workspace.folders import source_path

_KEPT_COMPARISONS = 16
_KEY_ALIASES = {
    "alg_name": "algorithm",
    "task_name": "task",
    "storage_name": "storage",
    "experiment_num": "experiment",
}


@checked_arguments
def compare(
    *sources: RunSource,
    metric: str | None = None,
    aggregate: str = DEFAULT_AGGREGATE,
    statistic: Statistic = "iqm",
    interval: IntervalMethod = "t",
    confidence: float = 0.95,
    bar: str = "algorithm",
    group: str = "task",
    normalise: Normalisation | None = None,
    baseline: str | None = None,
    reference: PathLike | Mapping[str, tuple[float, float]] | None = None,
    include_unfinished: bool = False,
    pool: bool = False,
    lower_is_better: bool = False,
    whole_runs: bool = False,
    names_are: Meaning | None = None,
    layout: str | None = None,
    columns: Mapping[str, str] | None = None,
    checkpoint: Literal["final", "best"] = "final",
    episodes: int = 100,
    seed: int = 0,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Score every run, and test which algorithm is better on each task. The unit is the training seed.

    Args:
        sources: folders of runs, log files, tables, `demo`, DataFrames or rollouts.
        metric: a logged name, or `evaluation_runs` to roll checkpoints out. By default, the return.
        aggregate: from a run's curve to its score: `mean_on_last_20_percents`, `last`, `max`, `min`,
            `avg` or `auc`.
        interval: `t` holds at few seeds. `percentile`, `stderr` and `spread` are there to match other papers.
        bar: what is compared: `algorithm`, `task`, `storage`, `experiment` or a config key.
        group: what it is compared within, from the same keys.
        normalise: how tasks are put on one scale. By default by `min-max` where several are pooled, or by
            the `baseline` algorithm or the `reference` scores where those are given.
        reference: for each task, the scores that count as 0 and 1, as a mapping or a table.
        pool: count runs with different hyperparameters as seeds of one algorithm.
        whole_runs: score each run at its own end. By default, unequal budgets are compared at a shared step.
        names_are: what the unfamiliar names of folders, files or columns of scores stand for.
        layout: the end of each run's path, as in `{task}/{algorithm}_seed{seed}_*`.
        columns: the column of a table that holds its `algorithm`, `task`, `seed` or `step`. `row` numbers
            the rows.
        checkpoint: `best` picks each run's best checkpoint on one set of episodes and scores it on another.
            It implies `evaluation_runs`, to which `episodes`, `seed`, `workers` and `cluster` apply too.

    Raises:
        UsageError: for a bad argument, or if no run at all is found.
    """
    if aggregate == EVALUATION_RUNS or checkpoint == "best":
        if metric not in (None, EVALUATION_RUNS):
            raise UsageError(f"Fresh episodes give returns, not '{metric}'. Leave the metric out.")
        metric = EVALUATION_RUNS
    if metric == EVALUATION_RUNS and aggregate not in ("min", "max"):
        aggregate = "avg"
    options = Options(
        metric=metric,
        aggregate=aggregate,
        statistic=statistic,
        interval=interval,
        confidence=confidence,
        bar=_KEY_ALIASES.get(bar, bar),
        group=_KEY_ALIASES.get(group, group),
        normalise=normalise or ("reference" if reference else "baseline" if baseline else "auto"),
        baseline=baseline,
        reference=reference_scores(reference),
        include_unfinished=include_unfinished,
        pool=pool,
        lower_is_better=lower_is_better,
        whole_runs=whole_runs,
    )
    plan = EvaluationPlan(checkpoint=checkpoint, episodes=episodes, seed=seed)
    if not sources:
        raise UsageError("There is nothing to compare. Give a folder of runs, a table, or 'demo'.")
    answers = Answers(names_are=names_are, layout=layout, columns=tuple((columns or {}).items()))
    run_set = load_runs(sources, answers)
    if metric == EVALUATION_RUNS and (wanted := checkpoints_to_evaluate(run_set, options)):
        job = start_evaluation(wanted, plan, workers=workers, cluster=cluster)
        job.wait(progress)
    comparison = compare_runs(run_set, options, plan)
    if reference is None or isinstance(reference, Mapping):
        return comparison
    return replace(comparison, _reference_file=source_path(reference))


def reference_scores(
    reference: PathLike | Mapping[str, tuple[float, float]] | None,
) -> tuple[tuple[str, float, float], ...]:
    if reference is None:
        return ()
    scores = reference if isinstance(reference, Mapping) else read_reference_scores(source_path(reference))
    try:
        return tuple((str(task), float(low), float(high)) for task, (low, high) in scores.items())
    except (TypeError, ValueError) as error:
        raise UsageError(
            "Reference scores give each task two numbers, as in {'Pong': (-20.7, 14.6)}."
        ) from error


def compare_runs(run_set: RunSet, options: Options, plan: EvaluationPlan) -> Comparison:
    """The comparison as things stand. For `evaluation_runs` it uses what has finished, and starts nothing."""
    if options.metric == EVALUATION_RUNS:
        return _compare_fresh(run_set, options, plan)
    if not any(run.series or run.status != "unknown" for run in run_set.runs):
        raise _nothing_found(run_set, "logs or tables of scores")
    if (known := run_set.derived.get(options)) is None:
        if len(run_set.derived) > _KEPT_COMPARISONS:
            run_set.derived.clear()
        analysis = analyse(run_set.runs, options)
        known = Comparison(_analysis=analysis, _found=run_set, problems=run_set.problems)
        run_set.derived[options] = known
    return known


def checkpoints_to_evaluate(run_set: RunSet, options: Options) -> list[Sequence[Item]]:
    runs, checkpoints = with_checkpoints(run_set)
    wanted = [
        run for run in runs if options.include_unfinished or run.status not in ("crashed", "unfinished")
    ]
    return [checkpoints[run.id] for run in wanted if run.id in checkpoints]


def _compare_fresh(run_set: RunSet, options: Options, plan: EvaluationPlan) -> Comparison:
    runs, checkpoints = with_checkpoints(run_set)
    if not checkpoints:
        raise _nothing_found(replace(run_set, problems=()), "checkpoints to roll out")
    found = {run_id: find_evaluation(own, plan) for run_id, own in checkpoints.items()}
    evaluations = {run_id: each for run_id, each in found.items() if each is not None}
    failures = [
        f"{each.reported.name}: {each.reported.error}" for each in evaluations.values() if each.reported.error
    ]
    return Comparison(
        _analysis=analyse(with_fresh_scores(runs, evaluations), options),
        _found=run_set,
        problems=(*run_set.problems, *failures),
        _plan=plan,
        _evaluations=evaluations,
    )


def _nothing_found(run_set: RunSet, wanted: str) -> UsageError:
    causes = [*run_set.problems, *run_set.notes, *(note for run in run_set.runs for note in run.notes)]
    if run_set.problems:
        return UsageError("\n".join(run_set.problems[:5]))
    where = listed(map(short_path, run_set.paths)) or "what was given"
    advice = (
        "Give the folder that training wrote to, or a table with the columns algorithm, task, seed and score."
    )
    return UsageError(
        " ".join([f"There are no {wanted} in {where}.", *list(dict.fromkeys(causes))[:3], advice])
    )
