"""What is in a set: how often each action is taken, what repeats, and what two sets share."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array
from rollscope.formats.demonstrations.lazy_arrays import LazyArray
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations

_MOST_ACTIONS = 4096


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """Indices into the first of two sets."""

    identical: Sequence[int]
    """The very same demonstration is in the other set."""
    same_start: Sequence[int]
    """One of the other set starts from the same mission and observation. Not judged on Atari frames,
    where nearly all games start alike."""
    same_seed: Sequence[int]


def fingerprints(demos: Demonstrations) -> list[bytes]:
    """Equal for demonstrations with the same mission, actions and observations. Frames are compared
    at three steps only, so that a large store is not read in full."""
    prints = []
    for episode in demos.episodes:
        seen, steps = episode.observations, episode.length
        if seen is None:
            parts = [np.array([steps, episode.true_return])]
        elif isinstance(seen, LazyArray) or demos.kind == "frames":
            parts = [episode.actions, seen[np.unique([min(1, steps - 1), steps // 2, steps - 1])]]
        else:
            parts = [episode.actions, seen[:steps]]
        prints.append(_digest(episode, parts))
    return prints


def repeats(prints: Sequence[bytes]) -> list[int]:
    """Every demonstration that has an earlier copy."""
    first: dict[bytes, int] = {}
    return [index for index, one in enumerate(prints) if first.setdefault(one, index) != index]


def overlap(first: Demonstrations, second: Demonstrations) -> Overlap:
    seeds = [[episode.seed for episode in demos.episodes] for demos in (first, second)]
    # Lengths and returns alone do not identify an episode.
    has_observations = "none" not in (first.kind, second.kind)
    return Overlap(
        identical=_shared(fingerprints(first), fingerprints(second)) if has_observations else [],
        same_start=_shared(_starts(first), _starts(second)),
        same_seed=_shared(*seeds) if first.env == second.env else [],
    )


def action_shares(demos: Demonstrations) -> dict[int, float]:
    """For discrete actions. Those of the env that are never taken have a share of 0."""
    counts = Counter(np.concatenate([episode.actions for episode in demos.episodes]).tolist())
    actions = sorted({*range(min(demos.action_count or 0, _MOST_ACTIONS)), *counts})
    return {action: counts[action] / counts.total() for action in actions}


def _starts(demos: Demonstrations) -> list[bytes]:
    if demos.kind in ("frames", "none"):
        return []
    return [_digest(one, [one.observations[0]]) for one in demos.episodes if one.observations is not None]


def _shared(ours: Sequence[object], theirs: Sequence[object]) -> list[int]:
    others = set(theirs) - {None}
    return [index for index, one in enumerate(ours) if one in others]


def _digest(episode: Demonstration, parts: Sequence[Array]) -> bytes:
    content = hashlib.blake2b(ascii(episode.mission).encode(), digest_size=16)
    for part in parts:
        content.update(np.ascontiguousarray(part, dtype=np.float32).tobytes())
    return content.digest()
