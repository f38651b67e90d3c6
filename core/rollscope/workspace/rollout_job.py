"""Runs the episodes that some rollouts still lack, and stores each chunk as it arrives."""

import itertools
import math
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from rollscope.errors import CancelledError, describe_error
from rollscope.policies.protocol import Policy
from rollscope.specs import RolloutSpec
from rollscope.workspace.chunks import ChunkResult, run_chunk
from rollscope.workspace.home import Workspace
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import POLL_SECONDS, JobContext, default_workers

FIRST_CHUNK, LARGEST_CHUNK = 4, 32


class Chunk(NamedTuple):
    key: str
    seeds: Sequence[int]


def deal_chunks(missing: Mapping[str, Sequence[int]], workers: int) -> list[Chunk]:
    """A few episodes of every policy first, then the rest in turns."""
    total = sum(len(seeds) for seeds in missing.values())
    size = max(FIRST_CHUNK, min(LARGEST_CHUNK, math.ceil(total / (2 * workers))))
    hands = []
    for key, seeds in missing.items():
        cuts = [0, *range(FIRST_CHUNK, len(seeds), size), len(seeds)]
        hands.append([Chunk(key, seeds[start:stop]) for start, stop in itertools.pairwise(cuts)])
    return [chunk for turn in itertools.zip_longest(*hands) for chunk in turn if chunk and chunk.seeds]


def run_rollouts(
    workspace: Workspace,
    job: JobContext,
    records: Sequence[RolloutRecord],
    *,
    workers: int | None = None,
    objects: Mapping[str, Policy] | None = None,
) -> dict[str, int]:
    """A job's body. A failing policy gets an error on its record, and the others go on.

    Args:
        objects: Python policies by spec key. They may hold anything, so they run in this process.
    """
    return _RolloutJob(workspace, job, records, workers or default_workers(), objects or {}).run()


class _RolloutJob:
    def __init__(
        self,
        workspace: Workspace,
        job: JobContext,
        records: Sequence[RolloutRecord],
        workers: int,
        objects: Mapping[str, Policy],
    ) -> None:
        self._workspace = workspace
        self._job = job
        self._records = records
        self._workers = workers
        self._objects = objects
        self._pool = workspace.runner.rollouts
        self._pool.size = max(self._pool.size, workers)
        self._here = ThreadPoolExecutor(1)
        self._specs: dict[str, RolloutSpec] = {}
        self._in_flight: dict[Future[ChunkResult], Chunk] = {}
        self._failed: set[str] = set()
        self._ran = 0

        wanted: dict[str, set[int]] = {}
        stored: set[tuple[str, int]] = set()
        for record in records:
            if record.spec is not None:
                self._specs[record.key] = record.spec
                wanted.setdefault(record.key, set()).update(record.seeds)
                summaries = workspace.episodes.summaries(record.key, record.seeds)
                stored.update((record.key, summary.seed) for summary in summaries)
        missing = {
            key: sorted(seed for seed in seeds if (key, seed) not in stored) for key, seeds in wanted.items()
        }
        self._waiting = deque(deal_chunks(missing, workers))
        self._total = sum(len(seeds) for seeds in wanted.values())
        self._done = self._cached = len(stored)

    def run(self) -> dict[str, int]:
        try:
            self._job.progress(self._done, self._total)
            while self._waiting or self._in_flight:
                self._hand_out()
                finished, _ = wait(self._in_flight, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED)
                for future in finished:
                    self._collect(future)
                self._job.progress(self._done, self._total)
        finally:
            # A chunk that is nearly done is cheaper to finish than its worker is to restart.
            wait(self._in_flight, timeout=0.5)
            for future in self._in_flight:
                self._pool.abort(future)
            self._here.shutdown(wait=False, cancel_futures=True)
        return {"ran": self._ran, "cached": self._cached}

    def _hand_out(self) -> None:
        # No more than the workers can take, so that a second job gets its turn between ours.
        while self._waiting and len(self._in_flight) < self._workers:
            chunk = self._waiting.popleft()
            spec, policy = self._specs[chunk.key], self._objects.get(chunk.key)
            if chunk.key in self._failed:
                self._done += len(chunk.seeds)
            else:
                executor = self._pool if policy is None else self._here
                self._in_flight[executor.submit(run_chunk, spec, chunk.seeds, policy)] = chunk

    def _collect(self, future: Future[ChunkResult]) -> None:
        chunk = self._in_flight.pop(future)
        self._done += len(chunk.seeds)
        try:
            result = future.result()
        except CancelledError:
            raise
        except Exception as error:
            seeds = f"seeds {chunk.seeds[0]} to {chunk.seeds[-1]}"
            self._fail(chunk.key, f"{describe_error(error)} (while running {seeds})")
            return
        if result.summaries:
            self._workspace.episodes.add(chunk.key, result.payload, result.summaries)
            self._ran += len(result.summaries)
        if result.error is not None:
            self._fail(chunk.key, result.error)

    def _fail(self, key: str, error: str) -> None:
        if key not in self._failed:
            self._failed.add(key)
            for record in self._records:
                if record.key == key:
                    self._workspace.rollouts.set_error(record.id, error)
