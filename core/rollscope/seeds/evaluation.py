"""Scores from rollouts and not from logs: those that the user gives, and the job of `evaluation_runs`."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rollscope.errors import RollscopeError, UsageError
from rollscope.files import existing_path
from rollscope.formats.items import Item
from rollscope.formats.logs.repeats import one_spelling
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.run_folder import describe_folder
from rollscope.formats.logs.series import ENV_STEPS, EVAL_RETURN, ParsedLog
from rollscope.rollout_options import MOST_EPISODES, Overrides, RolloutOptions
from rollscope.rollouts.api import find_rollout
from rollscope.rollouts.options import MetricOptions
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.rollouts.sources import RolloutPlanner
from rollscope.seeds.options import EVALUATION_RUNS, EvaluationOptions
from rollscope.specs import digest
from rollscope.user_code import current_modules
from rollscope.workspace.folders import scan
from rollscope.workspace.home import open_workspace
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import JobContext

CHOOSING_EPISODES = 20
# No rollout is long enough to reach from the reported episodes' seeds to these.
_CHOOSING_OFFSET = 2 * MOST_EPISODES


PREVIEW = EvaluationOptions(episodes=5)
"""For watching a run that was scored from its log."""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    reported: Rollout
    chosen_on: Rollout | None
    """For the best checkpoint, the episodes that picked it. Their mean flatters it; `reported` does not."""
    candidates: int


def with_checkpoints(
    logs: Sequence[RunLog], paths: Sequence[Path]
) -> tuple[list[RunLog], dict[str, list[Item]]]:
    """The runs, with any that have checkpoints and no log, and each run's checkpoints by its id."""
    runs = {run.id: run for run in logs}
    owners = {path: run.id for run in logs if run.id == run.path for path in (*run.also_at, run.id)}
    found = defaultdict(list)
    for item in scan(*paths):
        if item.kind == "checkpoint":
            folder = item.run or str(Path(item.path).parent)
            owner = owners.get(folder) or owners.get(str(Path(folder).parent))
            if owner is None:
                run = unlogged_run(folder, item.algorithm, item.env, item.seed)
                owner = runs.setdefault(run.id, run).id
            found[owner].append(item)
    return one_spelling(list(runs.values())), dict(found)


def checkpoints_of(run: RunLog) -> list[Item]:
    if not Path(run.path).is_dir():
        return []
    own = [item for item in scan(Path(run.path)) if item.kind == "checkpoint"]
    return own if run.id == run.path else [item for item in own if item.seed == run.seed]


def find_evaluation(checkpoints: Sequence[Item], plan: EvaluationOptions) -> Evaluation | None:
    """The finished or failed evaluation of a run's checkpoints as they are now, if there is one."""
    if not checkpoints:
        return None
    candidates = _candidates(checkpoints, plan)
    try:
        ids = open_workspace().settings.get(_key(candidates, plan))
        if ids is None:
            return None
        reported, *chosen_on = map(find_rollout, ids)
        if (spec := reported.record.spec) is not None:
            if spec.is_outdated or not current_modules().items() <= spec.code.items():
                return None
            for file in spec.policy.files.values():
                file.verified_path()
    except (RollscopeError, OSError):
        return None  # A file has changed or gone since.
    if len(reported.summaries) < plan.episodes and not reported.error:
        return None
    return Evaluation(reported=reported, chosen_on=next(iter(chosen_on), None), candidates=len(candidates))


def with_metric(evaluations: Mapping[str, Evaluation], plan: EvaluationOptions) -> dict[str, Evaluation]:
    """Each scored by the plan's metric."""
    rollouts = [one for each in evaluations.values() for one in (each.reported, each.chosen_on) if one]
    scored = Rollouts(tuple(rollouts)).scored_by(plan.scoring.metric, plan.scoring.lower_is_better)
    by_id = {one.id: one for one in scored}
    return {
        run: replace(
            each, reported=by_id[each.reported.id], chosen_on=each.chosen_on and by_id[each.chosen_on.id]
        )
        for run, each in evaluations.items()
    }


def with_fresh_scores(runs: Sequence[RunLog], evaluations: Mapping[str, Evaluation]) -> list[RunLog]:
    scored = []
    for run in runs:
        parsed = ParsedLog()
        if (found := evaluations.get(run.id)) is not None and not found.reported.error:
            returns = list(found.reported.by_seed().values())
            parsed.add(
                EVALUATION_RUNS, np.arange(len(returns)), returns, found.reported.metric.name, "episodes"
            )
            parsed.notes += found.reported.notes
        scored.append(replace(run, series={**run.series, **parsed.series}, notes=(*run.notes, *parsed.notes)))
    return scored


def _candidates(checkpoints: Sequence[Item], plan: EvaluationOptions) -> list[Item]:
    # A `best_model` was itself picked for a lucky evaluation, so it is the last resort for "final".
    ranks: dict[object, int] = {"best": 0, "final": 2}
    ordered = sorted(checkpoints, key=lambda item: (ranks.get(item.details.get("role"), 1), item.step or 0))
    return ordered if plan.checkpoint == "best" else ordered[-1:]


def _key(candidates: Sequence[Item], plan: EvaluationOptions) -> str:
    found = [(item.path, Path(item.path).stat()) for item in candidates]
    files = [(path, status.st_size, status.st_mtime_ns) for path, status in found]
    # The metric decides which checkpoint is chosen, where there is a choice.
    metric, scoring = plan.scoring.metric, []
    if len(candidates) > 1 and plan.scoring != MetricOptions():
        scoring = [str(metric), plan.scoring.lower_is_better]
    return "seeds.evaluation.v1." + digest([files, plan.episodes, plan.seed, *scoring])


def evaluate(
    job: JobContext, checkpoints: Sequence[Sequence[Item]], plan: EvaluationOptions, workers: int | None
) -> None:
    """The body of the job: choose each run's checkpoint, then roll it out."""
    workspace, candidates = open_workspace(), [_candidates(own, plan) for own in checkpoints]
    keys = [_key(own, plan) for own in candidates]
    choosing = RolloutOptions(episodes=CHOOSING_EPISODES, seed=plan.seed + _CHOOSING_OFFSET)
    planned = [RolloutPlanner(Overrides(), choosing).plan(own) for own in candidates]
    contested = [record for own in planned if len(own) > 1 for record in own]
    if contested:
        workspace.rollouts.save(contested)
        run_rollouts(workspace, job, contested, workers=workers, objects=None)

    winners = [own[0] if len(own) == 1 else _winner(own, plan.scoring) for own in planned]
    reported = [replace(winner, first_seed=plan.seed, episodes=plan.episodes) for winner in winners]
    workspace.rollouts.save(reported)
    for key, own, winner, record in zip(keys, planned, winners, reported, strict=True):
        workspace.settings.set(key, [record.id, winner.id] if len(own) > 1 else [record.id])
    run_rollouts(workspace, job, reported, workers=workers, objects=None)


def _winner(records: Sequence[RolloutRecord], scoring: MetricOptions) -> RolloutRecord:
    """Of equals, the latest."""
    rollouts = Rollouts(tuple(find_rollout(record.id) for record in reversed(records)))
    with suppress(UsageError):  # Whoever reads the scores is told.
        rollouts = rollouts.scored_by(scoring.metric, scoring.lower_is_better)
    sign = rollouts.metric.sign
    return max(
        rollouts, key=lambda one: sign * one.score.value if one.score and not one.error else -np.inf
    ).record


def unlogged_run(folder: str, algorithm: str | None, task: str | None, seed: int | None) -> RunLog:
    """What its checkpoints say of a run, and the hyperparameters in its folder if that is still there."""
    run_id = f"{folder}#{algorithm}/{task}/{seed}"
    try:
        path = existing_path(folder)
    except UsageError:
        path = None
    if path is None or not os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises where permission is denied.
        return RunLog(id=run_id, path=folder, format="rollouts", algorithm=algorithm, task=task, seed=seed)
    found = describe_folder(path)
    algorithm = (None if "algorithm" in found.guessed else found.algorithm) or algorithm
    found = replace(found, algorithm=algorithm, task=task, seed=seed, guessed=frozenset())
    return replace(found, id=run_id, format="rollouts")


def runs_from_rollouts(rollouts: Sequence[Rollout]) -> list[RunLog]:
    """The checkpoints of one training run are one run here too, with their mean returns as its curve."""
    by_run = defaultdict(list)
    for rollout in rollouts:
        record = rollout.record
        if record.spec is not None and rollout.summaries:
            kwargs = {**record.spec.env.kwargs, **{one.name: one.value for one in record.spec.env.variations}}
            changes = json.dumps(kwargs, sort_keys=True) if kwargs else ""
            task = f"{rollout.env} {changes}".strip()
            names = (record.algorithm or record.policy, task, record.training_seed)
            by_run[record.run or record.policy, names, rollout.actions, record.spec.max_steps].append(rollout)

    runs = []
    for (folder, names, actions, cap), own in by_run.items():
        # Of several rollouts of one checkpoint, the one with the most episodes says the most.
        by_step = {each.record.step or 0: each for each in sorted(own, key=lambda each: len(each.summaries))}
        steps = sorted(by_step)
        parsed = ParsedLog()
        means = [np.mean(by_step[step].returns) for step in steps]
        parsed.add(EVAL_RETURN, steps, means, "rollouts", ENV_STEPS if steps[-1] else "")
        scores = {step: score.value for step in steps if (score := by_step[step].score)}
        if scores and not (metric := own[0].metric).is_return:
            parsed.add(
                metric.name, list(scores), list(scores.values()), "rollouts", ENV_STEPS if steps[-1] else ""
            )
            parsed.notes.append(metric.meaning)
        run = unlogged_run(folder, *names)
        config = {**run.config, "actions": actions, "step cap": cap}
        notes = (*parsed.notes, *dict.fromkeys(note for each in by_step.values() for note in each.notes))
        run = replace(run, id=f"{run.id}/{actions}/{cap}", config=config, notes=notes)
        runs.append(replace(run, series=parsed.series, skipped=parsed.skipped))
    return runs
