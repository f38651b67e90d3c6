"""Learning a reward, as a background job."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rollscope.files import DEMO_FOLDER, PathLike, absolute_path, existing_path
from rollscope.formats.reward_files.fitted import METHOD_NAMES, SUFFIX, write_fitted
from rollscope.forwarding import options_of
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.outputs import Output
from rollscope.progress import Progress
from rollscope.rewards.api.sources import load_reward
from rollscope.rewards.episode_sources import EpisodeSource, gather_episodes
from rollscope.rewards.options import FitOptions, Method
from rollscope.rewards.results.reward import OpenedReward
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind, recent_jobs

FIT_JOB = JobKind("reward-fit", lambda job: load_reward(job.request["path"]))


@options_of(FitOptions)
def start_fit(
    method: Method,
    *sources: EpisodeSource,
    out: PathLike | None = None,
    overwrite: bool = False,
    env: str | None = None,
    steps: tuple[int, int] | None = None,
    rollout: Mapping[str, Any] | None = None,
    **options: Any,
) -> Job[OpenedReward]:
    """Fit a reward in the background, and write it as one file.

    Args:
        method: `trex`, `drex`, `ensemble`, `dropout` or `brex`.
        sources: rollouts, their ids, demonstration files, or checkpoints and folders to roll out.
        out: the file to write, or a folder to write it in. By default it goes in the workspace.
        overwrite: replace a file that Rollscope did not write. An input is never replaced.
        env: the env of demonstration files, which D-REX rolls its clone out in.
        steps: use only checkpoints whose training step lies in this range.
        rollout: options for `start_rollout`, for sources that have to be rolled out first.
    """
    fit = FitOptions(method=method, **options)
    if fit.labels is not None:
        fit = replace(fit, labels=str(existing_path(fit.labels)))
    target = None if out is None else absolute_path(out)
    if target is not None:
        target = target / f"{method}{SUFFIX}" if target.is_dir() else target
        Output.at(target, overwrite=overwrite, inputs=[one for one in sources if isinstance(one, str | Path)])
    gathered = gather_episodes(sources, steps=steps, rollout={"env": env, **(rollout or {})})
    task = next((one.env.id for one in gathered.sets if one.env), env) or "reward"
    path = target or unused_reward_path(f"{task.rpartition('-v')[0] or task}-{method}".lower())
    inputs = [*filter(None, [fit.labels]), *(file for one in gathered.sets for file in one.files)]
    output, runner = Output.at(path, overwrite=overwrite, inputs=inputs), open_workspace().runner
    work = {"sets": gathered.sets, "options": fit, "env": env, "output": output, "left_out": gathered.errors}
    request = {"path": str(path), "sources": [one.source for one in gathered.sets], "options": asdict(fit)}
    title = f"Fitting {path.stem} ({METHOD_NAMES[method]})"
    return FIT_JOB.start(
        title, request | {"left_out": list(gathered.errors)}, lambda job: runner.run_task(job, _fit, **work)
    )


@options_of(start_fit)
def fit_reward(
    method: Method, *sources: EpisodeSource, progress: Progress | None = None, **options: Any
) -> OpenedReward:
    """Fit a reward and wait for it. The other options are the flags of `rollscope fit`."""
    return start_fit(method, *sources, **options).wait(progress)


def own_rewards_folder() -> Path:
    return open_workspace().root / "rewards"


def unused_reward_path(name: str) -> Path:
    """In the workspace. A name that is taken, or that a running fit is about to take, gets a number."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "reward"
    taken = {job.request["path"] for job in recent_jobs(FIT_JOB) if job.state == "running"}
    folders, number = (own_rewards_folder(), DEMO_FOLDER / "rewards"), 1
    while True:
        file = f"{stem}{'' if number == 1 else f'-{number}'}{SUFFIX}"
        if not any((folder / file).exists() or str(folder / file) in taken for folder in folders):
            return folders[0] / file
        number += 1


def fit_curves(job: JobRecord) -> dict[str, list[float]]:
    """A running fit's history so far, in the form that a fitted reward records."""
    metrics = open_workspace().jobs.metrics(job.id)
    points = list(zip(metrics.get("loss", ()), metrics.get("held_out_accuracy", ()), strict=False))
    return {
        "update": [update for (update, _), _ in points],
        "loss": [loss for (_, loss), _ in points],
        "held_out_accuracy": [accuracy for _, (_, accuracy) in points],
    }


def _fit(
    sets: Sequence[EpisodeSet],
    options: FitOptions,
    env: str | None,
    output: Output,
    left_out: Sequence[str],
    progress: Progress,
) -> dict[str, str]:
    from rollscope.envs.resolve import resolve_env
    from rollscope.rewards.fitting import fit_episodes

    spec, notes = resolve_env(env) if env else (None, ())
    fitted = fit_episodes(sets, options, spec, progress)
    fitted.record.notes.extend(
        [*notes, *(f"A source was left out of the fit. {error}" for error in left_out)]
    )
    with output.writing() as draft:
        write_fitted(draft, fitted)
    return {"path": str(output.path)}
