"""Runs the episodes that some rollouts still lack, and stores each chunk as it arrives."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from rollscope.engine.env_traits import EnvTraits
from rollscope.engine.heartbeat import watched
from rollscope.errors import CancelledError, ClusterError, RollscopeError, WorkspaceError, describe_error
from rollscope.policies.protocol import Policy
from rollscope.specs import RolloutSpec
from rollscope.user_code import check_unchanged
from rollscope.workspace.chunks import ChunkResult, run_chunk, run_chunks
from rollscope.workspace.home import Workspace
from rollscope.workspace.plain_loops import CheckedChunks, LoopRunner, LoopSchedule, run_in_order
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import POLL_SECONDS, EpisodeWorkers, JobContext
from rollscope.workspace.scheduling import Chunk, ChunkScheduler
from rollscope.workspace.workers.limits import Death, WorkerDiedError

Hand = list[Chunk]
"""One worker's call."""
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

    Args:
        objects: Python policies by spec key. They may hold anything, so they run in this process.
    """
    with workspace.runner.episode_workers(job, workers) as chosen:
        return _RolloutJob(workspace, job, records, chosen, objects or {}).run()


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
        self._here = ThreadPoolExecutor(1)
        self._specs = {record.key: record.spec for record in records if record.spec is not None}
        self._first_seeds = {record.key: record.first_seed for record in records}
        self._in_flight: dict[Future[list[ChunkResult]], Hand] = {}
        self._again: deque[Chunk] = deque()
        self._failed: set[str] = set()
        self._loops: dict[str, LoopSchedule] = {}
        """Those that are not over, in the order in which they are run."""
        self._turns_in_flight: set[Future[list[ChunkResult]]] = set()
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
                self._choose_way(key, traits, stored[key])
        dealt = {key: sorted(seeds) for key, seeds in self._missing.items() if key not in self._loops}
        self._scheduler = ChunkScheduler(dealt, self._specs, workers.count())
        self._total = sum(map(len, wanted.values()))
        self._cached = sum(map(len, stored.values()))

    @property
    def _done(self) -> int:
        return self._total - sum(map(len, self._missing.values()))

    def run(self) -> dict[str, int]:
        try:
            self._job.progress(self._done, self._total)
            while self._scheduler or self._again or self._loops or self._in_flight:
                self._hand_out()
                finished, _ = wait(self._in_flight, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED)
                arrived = []
                try:
                    for future in finished:
                        arrived += self._receive(future)
                    self._hand_out()  # No worker waits while we write.
                finally:
                    self._store(arrived)
                self._job.progress(self._done, self._total)
        finally:
            self._wind_up()
        return {"ran": self._ran, "cached": self._cached}

    def _choose_way(self, key: str, traits: EnvTraits, stored: set[int]) -> None:
        """For a probed env. What is stored under its key is always the plain loop's."""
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
        return any(
            one.checksums is not None for one in self._workspace.episodes.episodes(key, range(seed, seed + 1))
        )

    def _run_in_order(self, key: str) -> None:
        if seeds := sorted(self._missing[key]):
            policy = self._objects.get(key)
            here = None if policy is None else LoopRunner(self._specs[key], self._first_seeds[key], policy)
            self._loops[key] = LoopSchedule(key, seeds, here=here)

    def _fall_back(self, key: str) -> None:
        """The env passed its probe, and yet an episode left state behind."""
        self._now_in_order.add(key)
        self._run_in_order(key)
        for record in self._records:
            if record.key == key:
                self._workspace.rollouts.set_left_state(record)

    def _hand_out(self) -> None:
        # No more than the workers can take, so that a second job gets its turn between ours.
        room = self._workers.count()
        # A loop holds a process until it is over, so only the first few are open. This one has room for one.
        here = [loop for loop in self._loops.values() if loop.here is not None]
        apart = [loop for loop in self._loops.values() if loop.here is None]
        for loop in (*here[:1], *apart[:room]):
            if not loop.is_out and len(self._in_flight) < room:
                self._hand_out_turn(loop)
        while (self._again or self._scheduler) and len(self._in_flight) < room:
            hand = [self._again.popleft()] if self._again else self._scheduler.next()
            work = [(self._specs[chunk.key], chunk.seeds) for chunk in hand]
            if (policy := self._objects.get(hand[0].key)) is None:
                future = self._workers.pool.submit(_run_watched, work[0][0], partial(run_chunks, work))
            else:
                future = self._here.submit(_as_hand, partial(run_chunk, *work[0], policy))
            self._in_flight[future] = hand

    def _hand_out_turn(self, loop: LoopSchedule) -> None:
        (chunk, apart), spec = loop.next(), self._specs[loop.key]
        if loop.here is None:
            turn = partial(run_in_order, spec, self._first_seeds[loop.key], chunk.seeds, not loop.waiting)
            future = self._workers.pool.submit_isolated(
                apart, partial(_run_watched, spec, partial(_as_hand, turn))
            )
        else:
            future = self._here.submit(
                _as_hand, partial(loop.here.run, chunk.seeds, is_last=not loop.waiting)
            )
        self._in_flight[future] = [chunk]
        self._turns_in_flight.add(future)

    def _receive(self, future: Future[list[ChunkResult]]) -> list[tuple[Chunk, ChunkResult]]:
        """What is now fit to store."""
        hand, is_turn = self._in_flight.pop(future), future in self._turns_in_flight
        self._turns_in_flight.discard(future)
        if future.cancelled():
            raise CancelledError("The job was stopped.")
        if not is_turn and hand[0].key in self._now_in_order:
            return []
        try:
            arrived = list(zip(hand, future.result(), strict=True))
        except (CancelledError, ClusterError, WorkspaceError):
            raise  # No policy is to blame, and the next would fare no better.
        except Exception as error:
            if is_turn:
                self._recover_loop(hand[0], error)
            else:
                self._recover(hand, error)
            return []
        fit = []
        for chunk, result in arrived:
            if result.left_state:
                self._drop(chunk.key)
                self._fall_back(chunk.key)
                continue
            checked = None if is_turn else self._checked.get(chunk.key)
            fit += [(chunk, result)] if checked is None else checked.add(chunk, result)
            if result.error is not None:
                self._fail(chunk.key, result.error)
            elif not is_turn:
                self._scheduler.finished(chunk, result)
            elif (loop := self._loops[chunk.key]).waiting:
                loop.finished(chunk, result)
            else:
                self._end_loop(chunk.key)
        for chunk, result in fit:
            self._missing[chunk.key].difference_update(summary.seed for summary in result.summaries)
        return fit

    def _store(self, arrived: Sequence[tuple[Chunk, ChunkResult]]) -> None:
        self._workspace.episodes.add_many(
            (chunk.key, result.payload, result.summaries) for chunk, result in arrived if result.summaries
        )
        self._ran += sum(len(result.summaries) for _, result in arrived)

    def _recover(self, hand: Hand, error: Exception) -> None:
        """Narrow a lost call down to the policy and the episode at fault. Episodes are pure functions of
        their seeds, so running them again changes no number."""
        parts = hand
        if len(hand) == 1:
            (chunk,) = hand
            parts = _smaller_parts(chunk, error.death) if isinstance(error, WorkerDiedError) else []
            if not parts:
                self._fail(chunk.key, self._explained(chunk, error))
        self._again.extendleft(part for part in reversed(parts) if part.key not in self._failed)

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
        self._again = deque(chunk for chunk in self._again if chunk.key != key)

    def _end_loop(self, key: str) -> None:
        if (loop := self._loops.pop(key, None)) is None:
            return
        if loop.here is not None:
            self._here.submit(loop.here.close)  # After its turn, if one is still running.
        elif loop.process is not None:
            self._workers.pool.release(loop.process)

    def _wind_up(self) -> None:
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
            self._here.shutdown(wait=False)


def _smaller_parts(chunk: Chunk, death: Death) -> Hand:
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
    """The specs of one hand share their code."""
    check_unchanged(spec.code)
    with watched():
        results = work()
    check_unchanged(spec.code)
    return results


def _as_hand(work: Callable[[], ChunkResult]) -> list[ChunkResult]:
    return [work()]
