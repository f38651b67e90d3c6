"""Training runs as Rollscope's own rollouts and checkpoints describe them, with or without a log."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rollscope.errors import UsageError
from rollscope.files import existing_path
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.run_folder import describe_folder
from rollscope.formats.logs.series import ENV_STEPS, EVAL_RETURN, ParsedLog
from rollscope.rollouts.results import Rollout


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
    return replace(
        found,
        id=run_id,
        format="rollouts",
        algorithm=(None if "algorithm" in found.guessed else found.algorithm) or algorithm,
        task=task,
        seed=seed,
        guessed=frozenset(),
    )


def runs_from_rollouts(rollouts: Sequence[Rollout]) -> list[RunLog]:
    """The checkpoints of one training run are one run here too, with their mean returns as its curve."""
    by_run = defaultdict(list)
    for rollout in rollouts:
        record = rollout.record
        if record.spec is not None and rollout.summaries:
            changes = (
                json.dumps(dict(record.spec.env.kwargs), sort_keys=True) if record.spec.env.kwargs else ""
            )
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
        run = unlogged_run(folder, *names)
        runs.append(
            replace(
                run,
                id=f"{run.id}/{actions}/{cap}",
                config={**run.config, "actions": actions, "step cap": cap},
                series=parsed.series,
                skipped=parsed.skipped,
                notes=(
                    *parsed.notes,
                    *dict.fromkeys(note for each in by_step.values() for note in each.notes),
                ),
            )
        )
    return runs
