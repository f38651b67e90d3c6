"""Runs the episodes that some rollouts still lack, and stores each chunk as it arrives."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rollscope.engine.heartbeat import watched
from rollscope.errors import CancelledError, ClusterError, RollscopeError, WorkspaceError, describe_error
from rollscope.policies.protocol import Policy
from rollscope.specs import EnvTraits, RolloutSpec
from rollscope.user_code import check_unchanged
from rollscope.workspace.chunks import ChunkResult, LoopRunner, run_chunk, run_chunks, run_in_order
from rollscope.workspace.home import Workspace
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import POLL_SECONDS, EpisodeWorkers, JobContext
from rollscope.workspace.scheduling import CheckedChunks, Chunk, ChunkScheduler, LoopSchedule
from rollscope.workspace.workers.worker import Death, WorkerDiedError

_LAST_CHANCE_SECONDS = 0.5


def run_rollouts(
    workspace: Workspace,
    job: JobContext,
    records: Sequence[RolloutRecord],
    *,
    workers: int | None = None,
    objects: Mapping[str, Policy] | None = None,
) -> dict[str, int]:
    """A job's body. A failing policy gets an error on its record, and the others go on.

    `objects` are Python policies by spec key. They may hold anything, so they run in this process.
    """
    with workspace.runner.episode_workers(job, workers) as chosen:
        return _RolloutJob(workspace, job, records, chosen, objects or {}).run()


class _Call(NamedTuple):
    """What one worker was given."""

    chunks: list[Chunk]
    in_order: bool


class _RolloutJob:
    def __init__(
        self,
        workspace: Workspace,
        job: JobContext,
        records: Sequence[RolloutRecord],
        workers: EpisodeWorkers,
        objects: Mapping[str, Policy],
    ) -> None:
        self._workspace = workspace
        self._job = job
        self._records = records
        self._workers = workers
        self._objects = objects
        self._local_thread = ThreadPoolExecutor(1)
        self._specs = {record.key: record.spec for record in records if record.spec is not None}
        self._first_seeds = {record.key: record.first_seed for record in records}
        self._in_flight: dict[Future[list[ChunkResult]], _Call] = {}
        self._retries: deque[Chunk] = deque()
        self._failed: set[str] = set()
        self._loops: dict[str, LoopSchedule] = {}
        """Those that are not over, in the order in which they are run."""
        self._checked: dict[str, CheckedChunks] = {}
        self._now_in_order: set[str] = set()
        self._ran = 0

        wanted: dict[str, set[int]] = {key: set() for key in self._specs}
        stored: dict[str, set[int]] = {key: set() for key in self._specs}
        for key in self._specs:
            workspace.episodes.reconcile(key)
        for record in records:
            if record.spec is not None:
                wanted[record.key].update(record.seeds)
                stored[record.key].update(workspace.episodes.stored_seeds(record.key, record.seeds))
        self._missing = {key: seeds - stored[key] for key, seeds in wanted.items()}
        for key, spec in self._specs.items():
            if (traits := EnvTraits.of(spec)) is not None:
                self._choose_order(key, traits, stored[key])
        scheduled = {key: sorted(seeds) for key, seeds in self._missing.items() if key not in self._loops}
        self._scheduler = ChunkScheduler(scheduled, self._specs, workers.count())
        self._total = sum(map(len, wanted.values()))
        self._cached = sum(map(len, stored.values()))

    @property
    def _done(self) -> int:
        return self._total - sum(map(len, self._missing.values()))

    def run(self) -> dict[str, int]:
        try:
            self._job.progress(self._done, self._total)
            while self._scheduler or self._retries or self._loops or self._in_flight:
                self._submit_chunks()
                finished, _ = wait(self._in_flight, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED)
                arrived = []
                try:
                    for future in finished:
                        arrived += self._receive(future)
                    self._submit_chunks()  # No worker waits while we write.
                finally:
                    self._store(arrived)
                self._job.progress(self._done, self._total)
        finally:
            self._shut_down()
        return {"ran": self._ran, "cached": self._cached}

    def _choose_order(self, key: str, traits: EnvTraits, stored: set[int]) -> None:
        """Side by side or in order, for a probed env. Either way, its episodes are the plain loop's."""
        missing, last = sorted(self._missing[key]), max(stored, default=-1)
        if not traits.side_by_side or key in self._objects:
            self._run_in_order(key)
        elif stored and self._ran_in_order(key, last):
            self._fall_back(key)
        elif missing and missing[0] < last:
            self._run_in_order(key)
        else:
            self._checked[key] = CheckedChunks(missing)

    def _ran_in_order(self, key: str, seed: int) -> bool:
        episodes = self._workspace.episodes.episodes(key, range(seed, seed + 1))
        return any(episode.checksums is not None for episode in episodes)

    def _run_in_order(self, key: str) -> None:
        if seeds := sorted(self._missing[key]):
            policy = self._objects.get(key)
            local = None if policy is None else LoopRunner(self._specs[key], self._first_seeds[key], policy)
            self._loops[key] = LoopSchedule(key, seeds, local=local)

    def _fall_back(self, key: str) -> None:
        """Go on in order: the env passed its probe, and yet an episode left state behind."""
        self._now_in_order.add(key)
        self._run_in_order(key)
        for record in self._records:
            if record.key == key:
                self._workspace.rollouts.set_left_state(record)

    def _submit_chunks(self) -> None:
        # No more than the workers can take, so that a second job gets its turn between ours.
        room = self._workers.count()
        # A loop holds a process until it is over, so only the first few are open, and one in this process.
        local = [loop for loop in self._loops.values() if loop.local is not None]
        isolated = [loop for loop in self._loops.values() if loop.local is None]
        for loop in (*local[:1], *isolated[:room]):
            if not loop.in_flight and len(self._in_flight) < room:
                self._submit_in_order(loop)
        while (self._retries or self._scheduler) and len(self._in_flight) < room:
            chunks = [self._retries.popleft()] if self._retries else self._scheduler.next()
            work = [(self._specs[chunk.key], chunk.seeds) for chunk in chunks]
            if (policy := self._objects.get(chunks[0].key)) is None:
                future = self._workers.pool.submit(_run_watched, work[0][0], partial(run_chunks, work))
            else:
                future = self._local_thread.submit(_as_list, partial(run_chunk, *work[0], policy))
            self._in_flight[future] = _Call(chunks, in_order=False)

    def _submit_in_order(self, loop: LoopSchedule) -> None:
        (chunk, isolation), spec = loop.next(), self._specs[loop.key]
        if loop.local is None:
            run = partial(run_in_order, spec, self._first_seeds[loop.key], chunk.seeds, not loop.waiting)
            work = partial(_run_watched, spec, partial(_as_list, run))
            future = self._workers.pool.submit_isolated(isolation, work)
        else:
            run = partial(loop.local.run, chunk.seeds, is_last=not loop.waiting)
            future = self._local_thread.submit(_as_list, run)
        self._in_flight[future] = _Call([chunk], in_order=True)

    def _receive(self, future: Future[list[ChunkResult]]) -> list[tuple[Chunk, ChunkResult]]:
        """Handles a call that has ended, and returns the chunks that can now be stored."""
        chunks, in_order = self._in_flight.pop(future)
        if future.cancelled():
            raise CancelledError("The job was stopped.")
        if not in_order and chunks[0].key in self._now_in_order:
            return []
        try:
            arrived = list(zip(chunks, future.result(), strict=True))
        except (CancelledError, ClusterError, WorkspaceError):
            raise  # No policy is to blame, and the next would fare no better.
        except Exception as error:
            if in_order:
                self._recover_loop(chunks[0], error)
            else:
                self._recover(chunks, error)
            return []
        ready = []
        for chunk, result in arrived:
            if result.left_state:
                self._drop(chunk.key)
                self._fall_back(chunk.key)
                continue
            checked = None if in_order else self._checked.get(chunk.key)
            ready += [(chunk, result)] if checked is None else checked.add(chunk, result)
            if result.error is not None:
                self._fail(chunk.key, result.error)
            elif not in_order:
                self._scheduler.finished(chunk, result)
            elif (loop := self._loops[chunk.key]).waiting:
                loop.finished(chunk, result)
            else:
                self._end_loop(chunk.key)
        for chunk, result in ready:
            self._missing[chunk.key].difference_update(summary.seed for summary in result.summaries)
        return ready

    def _store(self, arrived: Sequence[tuple[Chunk, ChunkResult]]) -> None:
        self._workspace.episodes.add_many(
            (chunk.key, result.payload, result.summaries) for chunk, result in arrived if result.summaries
        )
        self._ran += sum(len(result.summaries) for _, result in arrived)

    def _recover(self, chunks: list[Chunk], error: Exception) -> None:
        """Narrow a lost call down to the policy and the episode at fault. Episodes are pure functions of
        their seeds, so running them again changes no number."""
        parts = chunks
        if len(chunks) == 1:
            (chunk,) = chunks
            parts = _smaller_parts(chunk, error.death) if isinstance(error, WorkerDiedError) else []
            if not parts:
                self._fail(chunk.key, self._explained(chunk, error))
        self._retries.extendleft(part for part in reversed(parts) if part.key not in self._failed)

    def _recover_loop(self, chunk: Chunk, error: Exception) -> None:
        """A crash gets a second try. Otherwise the rollout fails, and what came before the fault is kept."""
        death, loop = error.death if isinstance(error, WorkerDiedError) else None, self._loops[chunk.key]
        if death is not None and death.cause == "crash" and not loop.is_retrying:
            loop.retry(chunk)
            return
        self._fail(chunk.key, self._explained(chunk, error))
        fault = None if death is None else death.seed
        if before := [seed for seed in chunk.seeds if fault is not None and seed < fault]:
            self._loops[chunk.key] = LoopSchedule(chunk.key, before, size=len(before))

    def _explained(self, chunk: Chunk, error: Exception) -> str:
        if not isinstance(error, WorkerDiedError):
            return f"{describe_error(error)} (while running seeds {chunk.seeds[0]} to {chunk.seeds[-1]})"
        death = error.death
        seed = chunk.seeds[0] if death.seed is None else death.seed
        return f"The episode with seed {seed} on {self._specs[chunk.key].env.id} {death.what}. {death.advice}"

    def _fail(self, key: str, error: str) -> None:
        self._end_loop(key)
        if key in self._failed:
            return
        self._failed.add(key)
        self._missing[key].clear()
        self._drop(key)
        for record in self._records:
            if record.key == key:
                self._workspace.rollouts.set_error(record.id, error)

    def _drop(self, key: str) -> None:
        self._scheduler.drop(key)
        self._retries = deque(chunk for chunk in self._retries if chunk.key != key)

    def _end_loop(self, key: str) -> None:
        if (loop := self._loops.pop(key, None)) is None:
            return
        if loop.local is not None:
            self._local_thread.submit(loop.local.close)  # After its chunk, if one is still running.
        elif loop.process is not None:
            self._workers.pool.release(loop.process)

    def _shut_down(self) -> None:
        # A chunk that is nearly done is cheaper to finish than its worker is to restart.
        finished, unfinished = wait(self._in_flight, timeout=_LAST_CHANCE_SECONDS)
        for future in unfinished:
            self._workers.pool.abort(future)
        try:
            for future in finished:
                with suppress(RollscopeError):
                    self._store(self._receive(future))
        finally:
            for key in list(self._loops):
                self._end_loop(key)
            self._local_thread.shutdown(wait=False)


def _smaller_parts(chunk: Chunk, death: Death) -> list[Chunk]:
    """What to run in place of a chunk whose worker died, or nothing if the culprit is known.

    A crash or a leak may be the sum of many episodes, so the suspect is tried alone. A hang is its own.
    """
    suspects = [seed for seed in chunk.seeds if seed == death.seed]
    if len(chunk.seeds) == 1 or (death.seed is not None and death.cause == "hang"):
        return []
    others = [seed for seed in chunk.seeds if seed != death.seed]
    middle = len(others) // 2
    return [Chunk(chunk.key, seeds) for seeds in (suspects, others[:middle], others[middle:]) if seeds]


def _run_watched(spec: RolloutSpec, work: Callable[[], list[ChunkResult]]) -> list[ChunkResult]:
    """Runs in a worker. All the specs of one call have the same `code`, so any of them will do."""
    check_unchanged(spec.code)
    with watched():
        results = work()
    check_unchanged(spec.code)
    return results


def _as_list(work: Callable[[], ChunkResult]) -> list[ChunkResult]:
    return [work()]
