"""Says which algorithm wins, from the logs, tables and rollouts that the user already has."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rollscope.errors import UsageError
from rollscope.files import PathLike, short_path
from rollscope.formats.items import Item
from rollscope.formats.logs.discovery import Found, Source, SourceCache, find_sources, read_frame
from rollscope.formats.logs.names import common_name
from rollscope.formats.logs.naming import name_runs
from rollscope.formats.logs.readers.table_files import read_reference_scores
from rollscope.formats.logs.repeats import join_resumed, merge_copies, one_spelling
from rollscope.formats.logs.run import CUT_SHORT, RunLog
from rollscope.formats.logs.series import EVAL_RETURN, ParsedLog
from rollscope.naming_options import NamingOptions
from rollscope.options import with_options
from rollscope.progress import Progress
from rollscope.rollout_options import ComputeOptions
from rollscope.rollouts.api import check_metric, offered_metrics
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.seeds.analysis.analysis import analyse
from rollscope.seeds.evaluation import (
    evaluate,
    find_evaluation,
    runs_from_rollouts,
    with_checkpoints,
    with_fresh_scores,
    with_metric,
)
from rollscope.seeds.options import EVALUATION_RUNS, CompareOptions, EvaluationOptions
from rollscope.seeds.results import Comparison, RunSet
from rollscope.wording import counted, listed
from rollscope.workspace.folders import source_path
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import Job, JobKind, no_results

if TYPE_CHECKING:
    import pandas as pd

RunSource: TypeAlias = "PathLike | pd.DataFrame | Rollout | Rollouts"
EVALUATION_JOB = JobKind("evaluation", no_results)
_KEPT_COMPARISONS = 16
_CORRECTIONS = "seeds.corrections.v1"
_NAMING = "seeds.answers.v1"
_CORRECTABLE = ("algorithm", "task", "seed")
_logs = SourceCache()


@with_options
def compare(
    *sources: RunSource,
    options: CompareOptions,
    naming: NamingOptions,
    plan: EvaluationOptions,
    compute: ComputeOptions,
    progress: Progress | None = None,
) -> Comparison:
    """Score every run, and test which algorithm is better on each task. The unit is the training seed.

    Args:
        sources: folders of runs, log files, tables, `demo`, DataFrames or rollouts.

    Raises:
        UsageError: for a bad argument, or if no run at all is found.
    """
    if options.aggregate == EVALUATION_RUNS or plan.checkpoint == "best":
        metric = "return" if options.metric in (None, EVALUATION_RUNS) else str(options.metric)
        plan, options = plan.scored_by(metric, options.direction), replace(options, metric=EVALUATION_RUNS)
    reference, options = options.reference, with_reference_read(options)
    if not sources:
        raise UsageError("There is nothing to compare. Give a folder of runs, a table, or 'demo'.")
    check_metric(plan.scoring, compute)
    sources, options = _with_scored_rollouts(sources, options)
    run_set = load_runs(sources, naming)
    if options.is_fresh and (wanted := checkpoints_to_evaluate(run_set, options)):
        start_evaluation(wanted, plan, compute).wait(progress)
    comparison = compare_runs(run_set, options, plan)
    if isinstance(reference, str):
        return replace(comparison, reference_file=source_path(reference))
    return comparison


def _with_scored_rollouts(
    sources: Sequence[RunSource], options: CompareOptions
) -> tuple[tuple[RunSource, ...], CompareOptions]:
    """Rollouts are scored by the metric that was asked for, or else by the one that they have."""
    others = [source for source in sources if not isinstance(source, Rollout | Rollouts)]
    rollouts = Rollouts(())
    for source in sources:
        rollouts += source if isinstance(source, Rollout | Rollouts) else Rollouts(())
    if not len(rollouts) or options.is_fresh or common_name(options.metric or "") == EVAL_RETURN:
        return tuple(sources), options
    if options.metric is not None:
        try:
            rollouts = rollouts.scored_by(options.metric, options.direction)
        except UsageError:
            if not others:
                raise
    if rollouts.metric.is_return:
        return (*others, rollouts), options
    lower = rollouts.metric.lower_is_better if options.direction is None else options.direction
    return (*others, rollouts), replace(options, metric=rollouts.metric.name, lower_is_better=lower)


def with_reference_read(options: CompareOptions) -> CompareOptions:
    """The options with `reference` as two numbers for each task, read from its table if it names one."""
    if (scores := options.reference) is None:
        return options
    if isinstance(scores, str):
        scores = read_reference_scores(source_path(scores))
    try:
        pairs = {str(task): (float(low), float(high)) for task, (low, high) in scores.items()}
    except (TypeError, ValueError) as error:
        raise UsageError(
            "Reference scores give each task two numbers, as in {'Pong': (-20.7, 14.6)}."
        ) from error
    return replace(options, reference=pairs)


def compare_runs(run_set: RunSet, options: CompareOptions, plan: EvaluationOptions) -> Comparison:
    """The comparison as things stand. For `evaluation_runs` it uses what has finished, and starts nothing."""
    options = with_reference_read(options)
    if options.is_fresh:
        return _compare_fresh(run_set, options, plan)
    if not any(run.series or run.status != "unknown" for run in run_set.runs):
        raise _nothing_found(run_set, "logs or tables of scores")
    if (known := run_set.comparisons.get(repr(options))) is None:
        if len(run_set.comparisons) > _KEPT_COMPARISONS:
            run_set.comparisons.clear()
        known = Comparison(analysis=analyse(run_set.runs, options), run_set=run_set, start=start_evaluation)
        run_set.comparisons[repr(options)] = known
    return known


def checkpoints_to_evaluate(run_set: RunSet, options: CompareOptions) -> list[Sequence[Item]]:
    runs, checkpoints = with_checkpoints(run_set.runs, run_set.paths)
    wanted = [run for run in runs if options.include_unfinished or run.status not in CUT_SHORT]
    return [checkpoints[run.id] for run in wanted if run.id in checkpoints]


def fresh_metrics(run_set: RunSet, plan: EvaluationOptions) -> list[str]:
    """What the runs' fresh episodes can be scored by, as far as those that have been run show."""
    checkpoints = with_checkpoints(run_set.runs, run_set.paths)[1].values()
    found = (one for own in checkpoints if (one := find_evaluation(own, plan)))
    by_env = {one.reported.env: one.reported for one in found}
    return list(dict.fromkeys(["return", "length", *offered_metrics(Rollouts(tuple(by_env.values())))]))


def start_evaluation(
    checkpoints: Sequence[Sequence[Item]], plan: EvaluationOptions, compute: ComputeOptions | None = None
) -> Job[None]:
    """Roll out one checkpoint of each run. Stored episodes are not run again."""
    where = compute or ComputeOptions()
    title = f"{plan.checkpoint.capitalize()} checkpoint of {counted(len(checkpoints), 'run')}"
    return EVALUATION_JOB.start(
        title, {}, lambda job: evaluate(job, checkpoints, plan, where.workers), cluster=where.cluster
    )


def _compare_fresh(run_set: RunSet, options: CompareOptions, plan: EvaluationOptions) -> Comparison:
    runs, checkpoints = with_checkpoints(run_set.runs, run_set.paths)
    if not checkpoints:
        raise _nothing_found(replace(run_set, problems=()), "checkpoints to roll out")
    found = {run_id: find_evaluation(own, plan) for run_id, own in checkpoints.items()}
    evaluations = with_metric({run_id: each for run_id, each in found.items() if each is not None}, plan)
    if any(each.reported.metric.lower_is_better for each in evaluations.values()):
        options = replace(options, lower_is_better=True)
    analysis = analyse(with_fresh_scores(runs, evaluations), options)
    return Comparison(
        analysis=analysis, run_set=run_set, start=start_evaluation, plan=plan, evaluations=evaluations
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


def load_runs(sources: Sequence[RunSource], naming: NamingOptions | None = None) -> RunSet:
    """With no `naming`, what was kept for these paths applies."""
    paths = tuple(source_path(source) for source in sources if isinstance(source, str | os.PathLike))
    corrections = json.dumps(open_workspace().settings.get(_CORRECTIONS, {}))
    if naming is None or naming == NamingOptions():
        naming = _kept_naming(paths)
    if len(paths) == len(sources):
        return _load_files(paths, find_sources(paths), corrections, naming)
    found = [_logs.read(source, naming) for source in find_sources(paths)]
    rollouts: list[Rollout] = []
    for place, source in enumerate(sources):
        if isinstance(source, Rollout | Rollouts):
            rollouts += source if isinstance(source, Rollouts) else [source]
        elif not isinstance(source, str | os.PathLike):
            name = f"DataFrame {place + 1}" if len(sources) > 1 else "DataFrame"
            found.append(_read_frame(source, name, naming))
    found.append(Found(runs=tuple(runs_from_rollouts(rollouts))))
    frames = sum(not isinstance(source, str | os.PathLike | Rollout | Rollouts) for source in sources)
    return replace(_gather(paths, found, corrections, naming), rollouts=tuple(rollouts), frames=frames)


def correct_run(run_id: str, **names: str | int | None) -> None:
    """Keep the right algorithm, task or seed for a run. None or empty text goes back to what was found."""
    settings = open_workspace().settings
    corrections = settings.get(_CORRECTIONS, {})
    own = corrections.get(short_path(run_id), {})
    for key, value in names.items():
        if key not in _CORRECTABLE:
            raise UsageError(f"A run's '{key}' cannot be corrected. Choose from: {', '.join(_CORRECTABLE)}.")
        text = "" if value is None else str(value).strip()
        if key == "seed" and text and not text.isdecimal():
            raise UsageError(f"The seed is '{text}'. Give a whole number.")
        own.pop(key, None)
        if text:
            own[key] = int(text) if key == "seed" else text
    settings.set(_CORRECTIONS, corrections | {short_path(run_id): own})


def keep_naming(paths: Sequence[Path], naming: NamingOptions) -> None:
    settings = open_workspace().settings
    kept = asdict(naming) | {"columns": list(naming.columns.items())}
    settings.set(_NAMING, settings.get(_NAMING, {}) | {_naming_key(paths): kept})


def _kept_naming(paths: Sequence[Path]) -> NamingOptions:
    kept = open_workspace().settings.get(_NAMING, {}).get(_naming_key(paths)) if paths else None
    return NamingOptions(**kept | {"columns": dict(kept["columns"])}) if kept else NamingOptions()


def _naming_key(paths: Sequence[Path]) -> str:
    return "\n".join(sorted(map(short_path, paths)))


def forget_logs() -> None:
    """Read every log again the next time, whether or not it seems to have changed."""
    _logs.clear()
    _load_files.cache_clear()


@lru_cache(maxsize=2)
def _load_files(
    paths: tuple[Path, ...], sources: tuple[Source, ...], corrections: str, naming: NamingOptions
) -> RunSet:
    return _gather(paths, [_logs.read(source, naming) for source in sources], corrections, naming)


def _read_frame(frame: object, name: str, naming: NamingOptions) -> Found:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise UsageError(f"A {type(frame).__name__} cannot be compared. Give paths, DataFrames or rollouts.")
    return read_frame(frame, name, naming, ParsedLog())


def _gather(
    paths: tuple[Path, ...], found: Sequence[Found], corrections: str, naming: NamingOptions
) -> RunSet:
    kept = json.loads(corrections)
    whole = join_resumed([run for each in found for run in each.runs])
    corrected = [_corrected(run, kept.get(short_path(run.id)) if kept else None) for run in whole]
    runs, questions = name_runs(corrected, naming)
    distinct = merge_copies(one_spelling(runs))
    notes = [note for each in found for note in each.notes]
    if resumed := sum(bool(run.also_at) and run.id == run.path for run in runs):
        notes.append(
            f"Folders whose steps go on from one another were joined, into {counted(resumed, 'run')}."
        )
    if copies := len(runs) - len(distinct):
        notes.append(
            f"{counted(copies, 'log')} repeated a run that was logged elsewhere too; each run counts once."
        )
    problems = (*questions, *(problem for each in found for problem in each.problems))
    return RunSet(tuple(distinct), paths, tuple(notes), problems, tuple(questions), naming)


def _corrected(run: RunLog, names: dict[str, Any] | None) -> RunLog:
    if not names:
        return run
    return replace(run, **names, guessed=run.guessed.difference(names), corrected=frozenset(names))
