"""Training Stable-Baselines3 agents, on the true reward or on a learned one."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rollscope.errors import CancelledError, RollscopeError, UsageError
from rollscope.files import PathLike
from rollscope.progress import Progress, no_progress
from rollscope.rewards.loading import open_reward
from rollscope.rewards.model import Reward
from rollscope.rewards.spec import RewardSpec
from rollscope.training.agent_config import AgentConfig
from rollscope.workspace.home import open_workspace
from rollscope.workspace.runner import JobContext

TRAINING_JOB = "train-agent"


@dataclass(frozen=True, kw_only=True)
class TrainedAgent:
    path: Path
    seed: int
    error: str | None = None


def train_agents(
    algorithm: str,
    *,
    env: str,
    out: PathLike,
    seeds: Sequence[int] = (0,),
    reward: PathLike | Reward | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> list[TrainedAgent]:
    """Train one run for each seed, side by side in workers, into `out/<algorithm>/<env>_<seed>`.

    A finished run is kept, and a folder that holds a different one is refused; the other seeds go on.

    Args:
        reward: a learned reward to train on. The logs keep the true return, and the predicted beside it.
        options: the other fields of `AgentConfig`.
    """
    config = AgentConfig(algorithm=algorithm, env=env, reward=_spec_of(reward, env), **options)
    configs = [replace(config, seed=seed) for seed in dict.fromkeys(seeds)]
    parent = Path(out).expanduser().absolute() / config.algorithm
    if workers is not None and workers < 1:
        raise UsageError(f"The number of workers must be at least 1, not {workers}.")
    workspace, started, turns = open_workspace(), [], threading.Semaphore(workers or len(configs))
    for one in configs:
        path = parent / f"{env.replace('/', '-')}_{one.seed}"
        started.append((path, one.seed, _start(one, path, turns)))

    def overall(done: int, total: int, **metrics: float) -> None:
        progress(sum(workspace.jobs.get(job_id).done for *_, job_id in started), len(started) * config.steps)

    runs = []
    try:
        for path, seed, job_id in started:
            job = workspace.runner.wait(job_id, overall)
            if job.state not in ("done", "failed"):
                raise CancelledError(f"The job was {job.state}.")
            runs.append(TrainedAgent(path=path, seed=seed, error=job.error))
    finally:
        for _, _, job_id in started:
            workspace.jobs.cancel(job_id)
    if all(run.error for run in runs):
        raise RollscopeError("\n".join(dict.fromkeys(str(run.error) for run in runs)) or "No seed was given.")
    return runs


def _spec_of(reward: PathLike | Reward | None, env: str) -> RewardSpec | None:
    if reward is None:
        return None
    opened = reward if isinstance(reward, Reward) else open_reward(RewardSpec(source=str(reward), env=env))
    if opened.spec is None:
        raise UsageError(
            f"Training runs in a worker, which cannot see {opened.name}. Name it as module:function."
        )
    return opened.spec


def _start(config: AgentConfig, path: Path, turns: threading.Semaphore) -> str:
    runner = open_workspace().runner

    def body(job: JobContext) -> str:
        with turns:
            job.check()
            return runner.run_task(job, _train, config=config, path=path)

    title = f"Training {config.algorithm} on {config.env}, seed {config.seed}"
    return runner.start(TRAINING_JOB, title, {"path": str(path)}, body)


def _train(config: AgentConfig, path: Path, progress: Progress) -> str:
    from rollscope.training.single_agent import train_agent

    return str(train_agent(config, path, progress))
