"""Scores that took a worker to compute, kept under the reward's key and the episodes' content."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import WorkspaceError
from rollscope.files import atomic_write, file_sha256
from rollscope.learning.episode_sets import EpisodeSet, fingerprint
from rollscope.progress import Progress
from rollscope.rewards.loading import open_reward
from rollscope.rewards.model import Reward
from rollscope.rewards.scoring import EpisodeScore, ScoredSet, score_episode
from rollscope.rewards.spec import RewardSpec
from rollscope.specs import digest

FORMAT_VERSION = 1
_FIELDS = ("rewards", "feature_sums", "sampled_returns", "spread")


def read_scores(root: Path, reward: Reward, episodes: EpisodeSet) -> ScoredSet | None:
    """None if they are not there, or are damaged: they can always be computed again."""
    try:
        with np.load(_path(root, reward, episodes), allow_pickle=False) as archive:
            scores = tuple(
                EpisodeScore(
                    **{name: archive[key] for name in _FIELDS if (key := f"{index}.{name}") in archive}
                )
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
            score = score_episode(reward, episode, one.env)
            arrays |= {
                f"{index}.{name}": value for name in _FIELDS if (value := getattr(score, name)) is not None
            }
        done += len(one.episodes)
        try:
            with atomic_write(_path(root, reward, one)) as temporary:
                np.savez(temporary, **arrays)
        except OSError as error:
            raise WorkspaceError(
                f"Scores cannot be saved in {root} ({error.strerror}). Free some space."
            ) from error


def content_key(episodes: EpisodeSet) -> str:
    """A fingerprint only samples an episode's observations, so a file adds its own hash."""
    origin = file_sha256(Path(episodes.source)) if Path(episodes.source).is_file() else episodes.source
    return digest([origin, *map(fingerprint, episodes.episodes)])


def _path(root: Path, reward: Reward, episodes: EpisodeSet) -> Path:
    content = content_key(episodes)
    return root / f"reward-scores-{FORMAT_VERSION}" / reward.key / f"{content}.npz"
