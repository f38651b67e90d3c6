"""Opening a reward, and fitting one as a background job."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rollscope.files import DEMO_FOLDER, PathLike, absolute_path, existing_path
from rollscope.formats.reward_files.fitted import METHOD_NAMES, SUFFIX, write_fitted
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.options import with_options
from rollscope.outputs import Output
from rollscope.progress import Progress
from rollscope.records import from_json
from rollscope.rewards.api.episodes import EpisodeSource, gather_episodes
from rollscope.rewards.auditing.scores import SCORING_JOB
from rollscope.rewards.charts import learning_curves
from rollscope.rewards.options import FitOptions, Method, RewardOptions
from rollscope.rewards.results import OpenedReward, RewardSource, path_text, reward_of
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind, recent_jobs

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@with_options
def load_reward(
    source: RewardSource, *, chain: PathLike | None = None, options: RewardOptions
) -> OpenedReward:
    """Open a learned reward. The result can be called on batches of (states, actions, next states).

    Args:
        source: a reward fitted here, a published `.params` net, an ensemble folder, a net of the imitation
            library, a function of (s, a, s'),
            or `module:function` in a module that was given with `--import`.
        chain: an MCMC chain over the net's features, which makes the reward a posterior.
    """
    options = options if chain is None else replace(options, chain=path_text(chain))
    return OpenedReward(reward_of(source, options))


@dataclass(frozen=True, kw_only=True)
class FitRequest:
    path: str
    sources: Sequence[str]
    options: Mapping[str, Any]
    left_out: Sequence[str] = ()
    """An error for each source that could not be used."""

    @classmethod
    def of(cls, job: JobRecord) -> Self:
        return from_json(cls, job.request)


FIT_JOB = JobKind("reward-fit", lambda job: load_reward(FitRequest.of(job).path))
REWARD_JOBS: tuple[JobKind[Any], ...] = (FIT_JOB, SCORING_JOB)


@with_options
def start_fit(
    method: Method,
    *sources: EpisodeSource,
    out: PathLike | None = None,
    overwrite: bool = False,
    env: str | None = None,
    steps: tuple[int, int] | None = None,
    rollout: Mapping[str, Any] | None = None,
    options: FitOptions,
) -> Job[OpenedReward]:
    """As `fit_reward`, in the background."""
    fit = replace(options, method=method)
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
    used = [one.source for one in gathered.sets]
    request = FitRequest(path=str(path), sources=used, options=asdict(fit), left_out=gathered.errors)
    title = f"Fitting {path.stem} ({method_name(method)})"
    return FIT_JOB.start(title, asdict(request), lambda job: runner.run_task(job, _fit, **work))


@with_options
def fit_reward(
    method: Method,
    *sources: EpisodeSource,
    out: PathLike | None = None,
    overwrite: bool = False,
    env: str | None = None,
    steps: tuple[int, int] | None = None,
    rollout: Mapping[str, Any] | None = None,
    options: FitOptions,
    progress: Progress | None = None,
) -> OpenedReward:
    """Fit a reward, write it as one file, and open it.

    Args:
        method: `trex`, `drex`, `ensemble`, `dropout` or `brex`.
        sources: rollouts, their ids, demonstration files, or checkpoints and folders to roll out.
        out: the file to write, or a folder to write it in. By default it goes in the workspace.
        overwrite: replace a file that Rollscope did not write. An input is never replaced.
        env: the env of demonstration files, which D-REX rolls its clone out in.
        steps: use only checkpoints whose training step lies in this range.
        rollout: options for `start_rollout`, for sources that have to be rolled out first.
    """
    job = start_fit(
        method, *sources, out=out, overwrite=overwrite, env=env, steps=steps, rollout=rollout, options=options
    )
    return job.wait(progress)


def method_name(method: Method) -> str:
    return METHOD_NAMES[method]


def own_rewards_folder() -> Path:
    return open_workspace().root / "rewards"


def unused_reward_path(name: str) -> Path:
    """In the workspace. A name that is taken, or that a running fit is about to take, gets a number."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "reward"
    taken = {FitRequest.of(job).path for job in recent_jobs(FIT_JOB) if job.state == "running"}
    folders = (own_rewards_folder(), DEMO_FOLDER / "rewards")
    files = (f"{stem}{'' if number == 1 else f'-{number}'}{SUFFIX}" for number in count(1))
    places = ([folder / file for folder in folders] for file in files)
    return next(paths[0] for paths in places if not any(one.exists() or str(one) in taken for one in paths))


def live_curves(job: JobRecord) -> "Figure | None":
    """A running fit's learning curves. None before its first check, and for any other job."""
    metrics = open_workspace().jobs.metrics(job.id) if job.kind == FIT_JOB.name else {}
    checks = list(zip(metrics.get("loss", ()), metrics.get("held_out_accuracy", ()), strict=False))
    history: dict[str, list[float]] = {
        "update": [update for (update, _), _ in checks],
        "loss": [loss for (_, loss), _ in checks],
        "held_out_accuracy": [accuracy for _, (_, accuracy) in checks],
    }
    return learning_curves(history, height=190) if checks else None


def _fit(
    sets: Sequence[EpisodeSet],
    options: FitOptions,
    env: str | None,
    output: Output,
    left_out: Sequence[str],
    progress: Progress,
) -> dict[str, str]:
    from rollscope.envs.resolve import resolve_env
    from rollscope.rewards.fitting.methods import fit_episodes

    spec, notes = resolve_env(env) if env else (None, ())
    fitted = fit_episodes(sets, options, spec, progress)
    fitted.record.notes.extend([*notes, *(f"A source was left out of the fit. {why}" for why in left_out)])
    with output.writing() as draft:
        write_fitted(draft, fitted)
    return {"path": str(output.path)}
