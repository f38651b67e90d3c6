"""A policy's episodes as counts of features, in each variant and the layout that the published bounds use."""

import re
from collections.abc import Sequence

import numpy as np

from rollscope.episode import Array
from rollscope.errors import UsageError
from rollscope.formats.reward_files.counts import FeatureCounts, counts_text
from rollscope.rewards.auditing.scores import ScoredSet
from rollscope.rewards.options import CountKind


def count_features(
    scored: ScoredSet, kind: CountKind = "learned", horizon: int | None = None
) -> FeatureCounts:
    """`horizon` is for the last two kinds, which count only that many steps."""
    episodes = scored.episodes
    if kind in ("learned", "bias"):
        rows = np.array([score.feature_sums for score in scored.scores])
        rows = np.column_stack([rows, episodes.lengths]) if kind == "bias" else rows
    else:
        if kind != "onehot" and (horizon is None or horizon < 1):
            raise UsageError(f"{kind} counts need a horizon of at least 1 step. Give --horizon.")
        rewards = [episode.rewards for episode in episodes.episodes if episode.rewards is not None]
        if len(rewards) < len(episodes.episodes):
            raise UsageError(
                f"{episodes.name} has no true rewards to count the signs of. Count learned features."
            )
        rows = np.array([_signs(steps, kind, horizon or 0) for steps in rewards])
    known = np.isfinite(episodes.true_returns).all()
    return FeatureCounts(
        name=episodes.name,
        mean=rows.mean(axis=0),
        episodes=rows,
        true_returns=episodes.true_returns if known else None,
        lengths=episodes.lengths,
    )


def _signs(rewards: Array, kind: CountKind, horizon: int) -> list[int]:
    played = rewards if kind == "onehot" else rewards[:horizon]
    negative, zero, positive = (int(np.sum(np.sign(played) == sign)) for sign in (-1, 0, 1))
    if kind == "onehot-terminal":
        return [negative, zero, positive, horizon - len(played)]
    if kind == "onehot-padded":
        zero += horizon - len(played)
    return [negative, zero, positive]


def file_names(counts: Sequence[FeatureCounts], kind: CountKind) -> list[str]:
    """Safe and distinct, whatever the policies are called."""
    stems = [
        re.sub(r"[^A-Za-z0-9]+", "_", one.name.replace("ε", "eps")).strip("_")[:100] or "policy"
        for one in counts
    ]
    ending = "_fcounts.txt" if kind in ("learned", "bias") else "_fcounts_onehot.txt"
    if len(set(stems)) < len(stems):
        stems = [f"{stem}_{place}" for place, stem in enumerate(stems)]
    return [stem + ending for stem in stems]


def count_files(sets: Sequence[ScoredSet], kind: CountKind, horizon: int | None) -> dict[str, str]:
    """The text of each set's file, by the file's name."""
    counts = [count_features(one, kind, horizon) for one in sets]
    return dict(zip(file_names(counts, kind), map(counts_text, counts), strict=True))
