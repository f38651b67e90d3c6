"""Cuts the episodes that a job lacks into chunks, and decides their order. It never changes an episode."""

import math
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rollscope.specs import PolicySpec, RolloutSpec
from rollscope.workspace.chunks import ChunkResult, LoopRunner
from rollscope.workspace.workers.worker import Isolation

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
class _Backlog:
    """The seeds that one policy lacks."""

    seeds: Sequence[int]
    steps: int
    """The most that an episode takes."""
    stack: str | None
    """Shared by the policies that may run side by side."""
    size: int
    """Of the next chunk."""
    batch_size: int = UNMEASURED_CHUNK
    scheduled: int = 0


class ChunkScheduler:
    """A few episodes of every policy first, then the rest in turns, in chunks of a couple of seconds."""

    def __init__(
        self, missing: Mapping[str, Sequence[int]], specs: Mapping[str, RolloutSpec], workers: int
    ) -> None:
        self._backlogs = {key: _backlog(seeds, specs[key]) for key, seeds in missing.items() if seeds}
        self._rotation = deque(self._backlogs)
        self._workers = workers
        self._left = sum(map(len, missing.values()))
        self._fair_share = math.ceil(self._left / workers)
        self._calls = 0

    def __bool__(self) -> bool:
        return bool(self._rotation)

    def next(self) -> list[Chunk]:
        """One worker's next call, for `run_chunks`; empty when nothing is left.

        It has more than one chunk only for our own MLPs on our own array envs, so no user's code.
        """
        if not self._rotation:
            return []
        first = self._backlogs[self._rotation[0]]
        # Chunks shrink towards the end, so that the workers finish together.
        limit = max(math.ceil(self._left / self._workers), min(self._fair_share, first.batch_size))
        if first.stack is not None:
            limit = max(limit, first.batch_size)
        chunks = [self._take(self._rotation.popleft(), limit)]
        self._calls += 1
        # The first call stays small, for a quick first result.
        if first.stack is not None and self._calls > 1:
            room = min(limit, _MOST_STACKED_STEPS // first.steps) - len(chunks[0].seeds)
            for key in self._partners(chunks[0].key, room):
                self._rotation.remove(key)
                chunks.append(self._take(key, limit))
        return chunks

    def finished(self, chunk: Chunk, result: ChunkResult) -> None:
        """Sizes the policy's next chunks by what this one cost."""
        backlog = self._backlogs.get(chunk.key)
        if backlog is not None and result.seconds and not (backlog.stack or result.error):
            backlog.size, backlog.batch_size = affordable_size(chunk, result), result.batch_size

    def drop(self, key: str) -> None:
        """Schedule no more of this policy."""
        if key in self._rotation:
            self._rotation.remove(key)
            backlog = self._backlogs.pop(key)
            self._left -= len(backlog.seeds) - backlog.scheduled

    def _partners(self, key: str, room: int) -> list[str]:
        partners: list[str] = []
        for other in self._rotation:
            backlog = self._backlogs[other]
            if other != key and backlog.stack == self._backlogs[key].stack:
                room -= min(backlog.size, len(backlog.seeds) - backlog.scheduled)
                if room < 0 or len(partners) + 1 == _MOST_STACKED_POLICIES:
                    break
                partners.append(other)
        return partners

    def _take(self, key: str, limit: int) -> Chunk:
        backlog = self._backlogs[key]
        size = min(backlog.size, limit)
        size = size - size % backlog.batch_size or size
        seeds = backlog.seeds[backlog.scheduled : backlog.scheduled + size]
        if not backlog.scheduled:
            # On arrays a step costs nearly the same for few rows as for many, so a clock would mislead.
            on_arrays = min(max(_MOST_STACKED_STEPS // backlog.steps, UNMEASURED_CHUNK), LARGEST_CHUNK)
            backlog.size = on_arrays if backlog.stack else UNMEASURED_CHUNK
        backlog.scheduled += len(seeds)
        self._left -= len(seeds)
        if backlog.scheduled < len(backlog.seeds):
            self._rotation.append(key)
        return Chunk(key, seeds)


def affordable_size(chunk: Chunk, result: ChunkResult) -> int:
    """For the next chunk of a policy, from what its last one cost."""
    per_second, batch = len(chunk.seeds) / result.seconds, result.batch_size
    size = max(_AIM_SECONDS * per_second, min(batch, _FULL_BATCH_SECONDS * per_second))
    size = min(size, _MOST_BYTES * len(chunk.seeds) / len(result.payload), LARGEST_CHUNK)
    return max(int(size), min(batch, FIRST_CHUNK))


def _backlog(seeds: Sequence[int], spec: RolloutSpec) -> _Backlog:
    if (spec.code.get("simulator"), spec.code.get("network")) != ("arrays", "numpy"):
        return _Backlog(seeds, spec.max_steps, None, FIRST_CHUNK)
    # A whole block of these takes no longer than four episodes.
    return _Backlog(seeds, spec.max_steps, replace(spec, policy=PolicySpec(kind="")).key, UNMEASURED_CHUNK)


@dataclass
class LoopSchedule:
    """Cuts one plain loop's seeds into chunks. Each is submitted when the one before is back."""

    key: str
    waiting: Sequence[int]
    size: int = FIRST_CHUNK
    in_flight: bool = False
    is_new: bool = True
    is_retrying: bool = False
    process: str | None = None
    """The name that its worker is kept under between chunks."""
    local: LoopRunner | None = None
    """For a Python policy, whose loop runs in this process."""

    def next(self) -> tuple[Chunk, Isolation]:
        chunk, self.waiting = Chunk(self.key, self.waiting[: self.size]), self.waiting[self.size :]
        # A new name each time, so that a process which has fallen behind or run ahead is never taken.
        isolation = Isolation(reuse=self.process, keep_as=uuid.uuid4().hex if self.waiting else None)
        self.in_flight, self.is_new = True, self.process is None
        self.process = isolation.keep_as
        return chunk, isolation

    def finished(self, chunk: Chunk, result: ChunkResult) -> None:
        self.in_flight, self.is_retrying, self.size = False, False, affordable_size(chunk, result)
        # Where the process keeps being lost, as on a cluster, chunks double. That bounds the work done twice.
        if result.played_again and not self.is_new:
            self.size = max(self.size, result.played_again + len(chunk.seeds))

    def retry(self, chunk: Chunk) -> None:
        """Puts a lost chunk back. A new process takes it, and plays the earlier episodes first."""
        self.waiting = [*chunk.seeds, *self.waiting]
        self.process, self.in_flight, self.is_retrying = None, False, True


class CheckedChunks:
    """Chunks that ran side by side count only once every earlier episode is known to have left no state."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self._awaited = deque(seeds)
        self._clean: set[int] = set()
        self._held: list[tuple[Chunk, ChunkResult]] = []

    def add(self, chunk: Chunk, result: ChunkResult) -> list[tuple[Chunk, ChunkResult]]:
        """Returns the chunks that can now be stored."""
        self._clean.update(summary.seed for summary in result.summaries)
        while self._awaited and self._awaited[0] in self._clean:
            self._clean.remove(self._awaited.popleft())
        held, self._held = [*self._held, (chunk, result)], []
        released: list[tuple[Chunk, ChunkResult]] = []
        for one in held:
            is_early = any(summary.seed in self._clean for summary in one[1].summaries)
            (self._held if is_early else released).append(one)
        return released
