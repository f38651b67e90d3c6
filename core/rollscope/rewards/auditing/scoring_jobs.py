"""Scores episodes in the right place: here for nets on vectors, otherwise in a worker, with a cache."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from rollscope.errors import WorkspaceError
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.progress import Progress
from rollscope.rewards.auditing.scores import ScoredSet, read_scores, score_set, store_scores
from rollscope.rewards.models.loading import open_reward
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import RewardSpec
from rollscope.specs import digest
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind, no_results, recent_jobs

SCORING_JOB = JobKind("reward-scoring", no_results)
T = TypeVar("T")


def needs_worker(reward: Reward) -> bool:
    """Frames take torch and an emulator, and a named function is the user's code."""
    return reward.spec is not None and (reward.inputs is None or reward.inputs.on_frames)


def masked_for(reward: Reward, sets: Sequence[EpisodeSet]) -> Reward:
    """A published net whose name gives no game takes the score mask of the game that it is scoring."""
    env = next((one.env.id for one in sets if one.env), None)
    if reward.env or reward.record or reward.spec is None or reward.inputs is None or env is None:
        return reward
    return open_reward(replace(reward.spec, env=env))


def ready_scores(reward: Reward, sets: Sequence[EpisodeSet]) -> list[ScoredSet] | None:
    """The scores, if they are cheap or cached. None if they need `start_scoring`."""
    if not needs_worker(reward):
        return [score_set(reward, one) for one in sets]
    for one in sets:
        reward.check_fits(one)
    found = [scored for one in sets if (scored := read_scores(open_workspace().root, reward, one))]
    return found if len(found) == len(sets) else None


def scoring_job(reward: Reward, sets: Sequence[EpisodeSet]) -> JobRecord | None:
    """The latest job that was started for just this."""
    wanted = _request(reward, sets)
    return next((job for job in recent_jobs(SCORING_JOB) if job.request == wanted), None)


def start_scoring(reward: Reward, sets: Sequence[EpisodeSet]) -> Job[None]:
    workspace = open_workspace()
    missing = [one for one in sets if read_scores(workspace.root, reward, one) is None]
    return SCORING_JOB.start(
        f"Scoring episodes with {reward.label}",
        _request(reward, sets),
        lambda job: workspace.runner.run_task(
            job, store_scores, root=workspace.root, spec=reward.spec, sets=missing
        ),
    )


def score_sets(
    reward: Reward, sets: Sequence[EpisodeSet], progress: Progress | None = None
) -> list[ScoredSet]:
    if (scores := ready_scores(reward, sets)) is None:
        start_scoring(reward, sets).wait(progress)
        if (scores := ready_scores(reward, sets)) is None:
            raise WorkspaceError(f"{reward.name} or its episodes changed while they were scored. Try again.")
    return scores


def call_with_rewards(function: Callable[..., T], rewards: Sequence[Reward], *arguments: Any) -> T:
    """`function(rewards, *arguments)`, in a worker if any of the rewards needs one and all can go there."""
    specs = [reward.spec for reward in rewards if reward.spec is not None]
    if len(specs) < len(rewards) or not any(map(needs_worker, rewards)):
        return function(rewards, *arguments)
    return open_workspace().runner.quick.submit(partial(_with_opened, function, specs, arguments)).result()


def contents(sets: Sequence[EpisodeSet]) -> list[tuple[str, int]]:
    """Enough to tell whether two lists hold the same episodes."""
    return [(one.source, len(one.episodes)) for one in sets]


def _with_opened(function: Callable[..., T], specs: Sequence[RewardSpec], arguments: Sequence[Any]) -> T:
    return function([open_reward(spec) for spec in specs], *arguments)


def _request(reward: Reward, sets: Sequence[EpisodeSet]) -> dict[str, str]:
    return {"reward": reward.key, "episodes": digest(contents(sets))}
