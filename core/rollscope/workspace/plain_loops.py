"""Episodes of an env that has to run in order: one env, in a process of its own, from the first seed on.

The env's state cannot be stored. So a loop that has lost its process, or is extended later, plays its
earlier episodes again before it goes on.
"""

import threading
import time
import uuid
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rollscope.episode import Episode
from rollscope.errors import RollscopeError
from rollscope.policies.protocol import Policy
from rollscope.specs import RolloutSpec
from rollscope.workspace.chunks import ChunkResult, chunk_result, loaded_policy
from rollscope.workspace.scheduling import FIRST_CHUNK, Chunk, affordable_size
from rollscope.workspace.workers.worker import Isolation

if TYPE_CHECKING:
    from rollscope.engine.running import PlainLoop

_USERS_PROCESS = threading.Lock()
"""Two loops in one process would share whatever the env keeps outside itself."""


class LoopRunner:
    """Runs one plain loop, a chunk at a time, and keeps its env open in between."""

    def __init__(self, spec: RolloutSpec, first_seed: int, policy: Policy | None = None) -> None:
        """A Python `policy` means that this is the user's own process."""
        self._spec, self._next_seed, self._policy = spec, first_seed, policy
        self._is_in_users_process = policy is not None
        self._loop: PlainLoop | None = None
        self._has_lock = False

    def run(self, seeds: Sequence[int], *, is_last: bool) -> ChunkResult:
        wanted, episodes = set(seeds), list[Episode]()
        try:
            loop, policy = self._opened()
            start, due = time.perf_counter(), range(self._next_seed, seeds[-1] + 1)
            episodes.extend(episode for episode in loop.play(policy, due) if episode.seed in wanted)
        except RollscopeError as failure:
            self.close()
            return chunk_result(self._spec, episodes, error=str(failure))
        self._next_seed, seconds = due.stop, (time.perf_counter() - start) * len(seeds) / len(due)
        if is_last:
            self.close()
        return replace(
            chunk_result(self._spec, episodes, seconds=seconds), played_again=len(due) - len(seeds)
        )

    def close(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            with suppress(Exception):  # Its episodes are over, and stand.
                loop.close()
        if self._has_lock:
            self._has_lock = False
            _USERS_PROCESS.release()

    def _opened(self) -> tuple["PlainLoop", Policy]:
        from rollscope.engine.running import PlainLoop

        if self._loop is None:
            self._has_lock = self._is_in_users_process and _USERS_PROCESS.acquire()
            self._loop = PlainLoop(self._spec)
        if self._policy is None:
            self._policy = loaded_policy(self._spec, self._loop.env)
        return self._loop, self._policy


_runner: LoopRunner | None = None


def run_in_order(spec: RolloutSpec, first_seed: int, seeds: Sequence[int], is_last: bool) -> ChunkResult:
    """For a worker that does nothing but this one loop."""
    global _runner
    _runner = _runner or LoopRunner(spec, first_seed)
    return _runner.run(seeds, is_last=is_last)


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
