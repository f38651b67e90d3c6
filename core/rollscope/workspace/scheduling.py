"""Cuts the episodes that a job lacks into chunks, and decides their order. It never changes an episode."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rollscope.specs import PolicySpec, RolloutSpec
from rollscope.workspace.chunks import ChunkResult

FIRST_CHUNK, UNMEASURED_CHUNK, LARGEST_CHUNK = 4, 20, 1000
_AIM_SECONDS = 2.0
_FULL_BATCH_SECONDS = 8.0
"""A chunk may last this long if that fills the policy's batch, whose padding would be computed anyway."""
_MOST_BYTES = 10_000_000
_MOST_STACKED_STEPS, _MOST_STACKED_POLICIES = 200_000, 24


class Chunk(NamedTuple):
    key: str
    seeds: Sequence[int]


@dataclass
class _Pile:
    seeds: Sequence[int]
    steps: int
    """The most that an episode takes."""
    stack: str | None
    """Shared by the policies that may run side by side."""
    size: int
    """Of the next chunk."""
    batch_size: int = UNMEASURED_CHUNK
    dealt: int = 0


class ChunkScheduler:
    """A few episodes of every policy first, then the rest in turns, in chunks of a couple of seconds."""

    def __init__(
        self, missing: Mapping[str, Sequence[int]], specs: Mapping[str, RolloutSpec], workers: int
    ) -> None:
        self._piles = {key: _pile(seeds, specs[key]) for key, seeds in missing.items() if seeds}
        self._turns = deque(self._piles)
        self._workers = workers
        self._left = sum(map(len, missing.values()))
        self._fair_share = math.ceil(self._left / workers)
        self._hands = 0

    def __bool__(self) -> bool:
        return bool(self._turns)

    def next(self) -> list[Chunk]:
        """One worker's next call, for `run_chunks`; empty when nothing is left.

        It has more than one chunk only for our own MLPs on our own array envs, so no user's code.
        """
        if not self._turns:
            return []
        first = self._piles[self._turns[0]]
        # Chunks shrink towards the end, so that the workers finish together.
        limit = max(math.ceil(self._left / self._workers), min(self._fair_share, first.batch_size))
        if first.stack is not None:
            limit = max(limit, first.batch_size)
        hand = [self._take(self._turns.popleft(), limit)]
        self._hands += 1
        # The first hand stays small, for a quick first result.
        if first.stack is not None and self._hands > 1:
            room = min(limit, _MOST_STACKED_STEPS // first.steps) - len(hand[0].seeds)
            for key in self._partners(hand[0].key, room):
                self._turns.remove(key)
                hand.append(self._take(key, limit))
        return hand

    def finished(self, chunk: Chunk, result: ChunkResult) -> None:
        """Sizes the policy's next chunks by what this one cost."""
        if (pile := self._piles.get(chunk.key)) is None or pile.stack or result.error or not result.seconds:
            return
        pile.size, pile.batch_size = affordable_size(chunk, result), result.batch_size

    def drop(self, key: str) -> None:
        """Deal no more of this policy."""
        if key in self._turns:
            self._turns.remove(key)
            pile = self._piles.pop(key)
            self._left -= len(pile.seeds) - pile.dealt

    def _partners(self, key: str, room: int) -> list[str]:
        partners: list[str] = []
        for other in self._turns:
            pile = self._piles[other]
            if other != key and pile.stack == self._piles[key].stack:
                room -= min(pile.size, len(pile.seeds) - pile.dealt)
                if room < 0 or len(partners) + 1 == _MOST_STACKED_POLICIES:
                    break
                partners.append(other)
        return partners

    def _take(self, key: str, limit: int) -> Chunk:
        pile = self._piles[key]
        size = min(pile.size, limit)
        seeds = pile.seeds[pile.dealt : pile.dealt + (size - size % pile.batch_size or size)]
        if not pile.dealt:
            # On arrays a step costs nearly the same for few rows as for many, so a clock would mislead.
            on_arrays = min(max(_MOST_STACKED_STEPS // pile.steps, UNMEASURED_CHUNK), LARGEST_CHUNK)
            pile.size = on_arrays if pile.stack else UNMEASURED_CHUNK
        pile.dealt += len(seeds)
        self._left -= len(seeds)
        if pile.dealt < len(pile.seeds):
            self._turns.append(key)
        return Chunk(key, seeds)


def affordable_size(chunk: Chunk, result: ChunkResult) -> int:
    """For the next chunk of a policy, from what its last one cost."""
    per_second, batch = len(chunk.seeds) / result.seconds, result.batch_size
    size = max(_AIM_SECONDS * per_second, min(batch, _FULL_BATCH_SECONDS * per_second))
    size = min(size, _MOST_BYTES * len(chunk.seeds) / len(result.payload), LARGEST_CHUNK)
    return max(int(size), min(batch, FIRST_CHUNK))


def _pile(seeds: Sequence[int], spec: RolloutSpec) -> _Pile:
    if (spec.code.get("simulator"), spec.code.get("network")) != ("arrays", "numpy"):
        return _Pile(seeds, spec.max_steps, None, FIRST_CHUNK)
    # A whole block of these takes no longer than four episodes.
    return _Pile(seeds, spec.max_steps, replace(spec, policy=PolicySpec(kind="")).key, UNMEASURED_CHUNK)
