"""Scores episodes with a reward: here for nets on vectors, otherwise in a worker, with a cache."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.errors import MismatchError, WorkspaceError
from rollscope.files import atomic_write, file_sha256
from rollscope.learning.episode_sets import EpisodeSet, fingerprint, stream_transitions
from rollscope.progress import Progress
from rollscope.rewards.models.loading import open_reward
from rollscope.rewards.models.reward import Reward
from rollscope.rewards.options import RewardSpec
from rollscope.specs import EnvSpec, digest
from rollscope.workspace.home import open_workspace
from rollscope.workspace.job_store import JobRecord
from rollscope.workspace.jobs import Job, JobKind, no_results, recent_jobs

# A band needs only the spread, and a posterior may have thousands of samples.
_BAND_HEADS = 32


@dataclass(frozen=True, kw_only=True, eq=False)
class EpisodeScore:
    rewards: Array
    """[T], after the transform."""
    feature_sums: Array
    """[F]."""
    sampled_returns: Array | None = None
    """[K]: the return under each member, mask or posterior sample, held for the whole episode."""
    spread: Array | None = None
    """[T]: the standard deviation between those at each step, once each one's mean is removed."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoredSet:
    episodes: EpisodeSet
    scores: tuple[EpisodeScore, ...]

    @property
    def predicted_returns(self) -> Array:
        return np.array([score.rewards.sum() for score in self.scores])


def score_episode(reward: Reward, episode: Episode, env: EnvSpec | None) -> EpisodeScore:
    """One pass over the trunk. Only its features, a few numbers a step, outlive their frames."""
    blocks = [reward.features(steps) for steps in stream_transitions(episode, env)]
    features = np.concatenate(blocks) if blocks else np.zeros((0, len(reward.head) - 1))
    if not np.isfinite(features).all():
        raise MismatchError(
            f"{reward.name} gives NaN on an episode whose observations are not finite. Leave it out."
        )
    rewards, sums, heads = reward.from_features(features), features.sum(axis=0), reward.sample_heads
    if heads is None or not blocks:
        zeros = None if heads is None else heads[:, 0] * 0
        return EpisodeScore(rewards=rewards, feature_sums=sums, sampled_returns=zeros)
    if reward.transform == "raw":
        returns = heads @ np.append(sums, len(features))
    else:
        pieces = np.array_split(features, len(features) // 512 + 1)
        returns = np.sum([reward.under_heads(piece, heads).sum(axis=0) for piece in pieces], axis=0)
    curves = reward.under_heads(features, heads[:: -(-len(heads) // _BAND_HEADS)])
    spread = (curves - curves.mean(axis=0)).std(axis=1)
    return EpisodeScore(rewards=rewards, feature_sums=sums, sampled_returns=returns, spread=spread)


def score_set(reward: Reward, episodes: EpisodeSet) -> ScoredSet:
    reward.check_fits(episodes)
    scores = tuple(score_episode(reward, episode, episodes.env) for episode in episodes.episodes)
    return ScoredSet(episodes=episodes, scores=scores)


FORMAT_VERSION = 1
_FIELDS = ("rewards", "feature_sums", "sampled_returns", "spread")


def read_scores(root: Path, reward: Reward, episodes: EpisodeSet) -> ScoredSet | None:
    """None if they are not there, or are damaged: they can always be computed again."""
    try:
        with np.load(_path(root, reward, episodes), allow_pickle=False) as file:
            scores = tuple(
                EpisodeScore(**{name: file[key] for name in _FIELDS if (key := f"{index}.{name}") in file})
                for index in range(len(episodes.episodes))
            )
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile):
        return None
    return ScoredSet(episodes=episodes, scores=scores)


def store_scores(root: Path, spec: RewardSpec, sets: Sequence[EpisodeSet], progress: Progress) -> None:
    """Runs in a worker. Each set is stored as it is finished, so a cancelled job loses at most one."""
    reward, done, total = open_reward(spec), 0, sum(len(one.episodes) for one in sets)
    for one in sets:
        arrays: dict[str, Any] = {}
        for index, episode in enumerate(one.episodes):
            progress(done + index, total)
            score = vars(score_episode(reward, episode, one.env))
            arrays |= {f"{index}.{name}": value for name, value in score.items() if value is not None}
        done += len(one.episodes)
        try:
            with atomic_write(_path(root, reward, one)) as temporary:
                np.savez(temporary, **arrays)
        except OSError as error:
            message = f"Scores cannot be saved in {root} ({error.strerror}). Free some space."
            raise WorkspaceError(message) from error


def content_key(episodes: EpisodeSet) -> str:
    """A fingerprint only samples an episode's observations, so a file adds its own hash."""
    origin = file_sha256(Path(episodes.source)) if Path(episodes.source).is_file() else episodes.source
    return digest([origin, *map(fingerprint, episodes.episodes)])


def _path(root: Path, reward: Reward, episodes: EpisodeSet) -> Path:
    return root / f"reward-scores-{FORMAT_VERSION}" / reward.key / f"{content_key(episodes)}.npz"


SCORING_JOB = JobKind("reward-scoring", no_results)
T = TypeVar("T")


def needs_worker(reward: Reward) -> bool:
    """Frames take torch and an emulator, and a named function is the user's code."""
    return reward.spec is not None and (reward.inputs is None or reward.inputs.on_frames)


def masked_for(reward: Reward, sets: Sequence[EpisodeSet]) -> Reward:
    """A published net whose name gives no game takes the score mask of the game that it is scoring."""
    env = next((one.env.id for one in sets if one.env), None)
    on_frames = reward.inputs is not None and reward.inputs.on_frames
    if reward.env or reward.record or reward.spec is None or not on_frames or env is None:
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
    work = {"root": workspace.root, "spec": reward.spec, "sets": missing}
    title, request = f"Scoring episodes with {reward.label}", _request(reward, sets)
    return SCORING_JOB.start(title, request, lambda job: workspace.runner.run_task(job, store_scores, **work))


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
