"""Runs the episodes that some rollouts still lack, and stores each chunk as it arrives."""

from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from rollscope.errors import CancelledError, ClusterError, RollscopeError, WorkspaceError, describe_error
from rollscope.policies.protocol import Policy
from rollscope.rollout.pulse import watched
from rollscope.specs import RolloutSpec
from rollscope.user_code import check_unchanged
from rollscope.workspace.chunks import ChunkResult, run_chunk, run_chunks
from rollscope.workspace.dealing import Chunk, Dealer
from rollscope.workspace.home import Workspace
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import POLL_SECONDS, EpisodeWorkers, JobContext
from rollscope.workspace.worker_limits import Death, WorkerDiedError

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
    with workspace.runner.episode_workers(job, workers) as crew:
        return _RolloutJob(workspace, job, records, crew, objects or {}).run()


class _RolloutJob:
    def __init__(
        self,
        workspace: Workspace,
        job: JobContext,
        records: Sequence[RolloutRecord],
        crew: EpisodeWorkers,
        objects: Mapping[str, Policy],
    ) -> None:
        self._workspace = workspace
        self._job = job
        self._records = records
        self._crew = crew
        self._objects = objects
        self._here = ThreadPoolExecutor(1)
        self._specs = {record.key: record.spec for record in records if record.spec is not None}
        self._in_flight: dict[Future[list[ChunkResult]], Hand] = {}
        self._again: deque[Chunk] = deque()
        self._failed: set[str] = set()
        self._ran = 0

        wanted: dict[str, set[int]] = {key: set() for key in self._specs}
        stored: dict[str, set[int]] = {key: set() for key in self._specs}
        for key in self._specs:
            workspace.episodes.reconcile(key)
        for record in records:
            if record.spec is not None:
                wanted[record.key].update(record.seeds)
                stored[record.key].update(workspace.episodes.stored_seeds(record.key, record.seeds))
        missing = {key: sorted(seeds - stored[key]) for key, seeds in wanted.items()}
        self._dealer = Dealer(missing, self._specs, crew.count())
        self._total = sum(map(len, wanted.values()))
        self._done = self._cached = sum(map(len, stored.values()))

    def run(self) -> dict[str, int]:
        try:
            self._job.progress(self._done, self._total)
            while self._dealer or self._again or self._in_flight:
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

    def _hand_out(self) -> None:
        # No more than the workers can take, so that a second job gets its turn between ours.
        while (self._again or self._dealer) and len(self._in_flight) < self._crew.count():
            hand = [self._again.popleft()] if self._again else self._dealer.next()
            work = [(self._specs[chunk.key], chunk.seeds) for chunk in hand]
            if (policy := self._objects.get(hand[0].key)) is None:
                self._in_flight[self._crew.pool.submit(_run_watched, work)] = hand
            else:
                self._in_flight[self._here.submit(_run_object, *work[0], policy)] = hand

    def _receive(self, future: Future[list[ChunkResult]]) -> list[tuple[Chunk, ChunkResult]]:
        hand = self._in_flight.pop(future)
        if future.cancelled():
            raise CancelledError("The job was stopped.")
        try:
            arrived = list(zip(hand, future.result(), strict=True))
        except (CancelledError, ClusterError, WorkspaceError):
            raise  # No policy is to blame, and the next would fare no better.
        except Exception as error:
            self._recover(hand, error)
            return []
        for chunk, result in arrived:
            self._dealer.finished(chunk, result)
            if result.error is not None:
                self._fail(chunk.key, result.error)
        return arrived

    def _store(self, arrived: Sequence[tuple[Chunk, ChunkResult]]) -> None:
        self._workspace.episodes.add_many(
            (chunk.key, result.payload, result.summaries) for chunk, result in arrived if result.summaries
        )
        self._done += sum(len(chunk.seeds) for chunk, _ in arrived)
        self._ran += sum(len(result.summaries) for _, result in arrived)

    def _recover(self, hand: Hand, error: Exception) -> None:
        """Narrow a lost call down to the policy and the episode at fault. Episodes are pure functions of
        their seeds, so running them again changes no number."""
        parts = hand
        if len(hand) == 1:
            (chunk,) = hand
            parts = _smaller_parts(chunk, error.death) if isinstance(error, WorkerDiedError) else []
            if not parts:
                self._done += len(chunk.seeds)
                self._fail(chunk.key, self._explained(chunk, error))
        self._done += sum(len(part.seeds) for part in parts if part.key in self._failed)
        self._again.extendleft(part for part in reversed(parts) if part.key not in self._failed)

    def _explained(self, chunk: Chunk, error: Exception) -> str:
        if not isinstance(error, WorkerDiedError):
            return f"{describe_error(error)} (while running seeds {chunk.seeds[0]} to {chunk.seeds[-1]})"
        death = error.death
        seed = chunk.seeds[0] if death.seed is None else death.seed
        return f"The episode with seed {seed} on {self._specs[chunk.key].env.id} {death.what}. {death.advice}"

    def _fail(self, key: str, error: str) -> None:
        if key in self._failed:
            return
        self._failed.add(key)
        self._done += self._dealer.drop(key) + sum(len(one.seeds) for one in self._again if one.key == key)
        self._again = deque(chunk for chunk in self._again if chunk.key != key)
        for record in self._records:
            if record.key == key:
                self._workspace.rollouts.set_error(record.id, error)

    def _wind_up(self) -> None:
        # A chunk that is nearly done is cheaper to finish than its worker is to restart.
        finished, unfinished = wait(self._in_flight, timeout=_LAST_CHANCE_SECONDS)
        for future in unfinished:
            self._crew.pool.abort(future)
        self._here.shutdown(wait=False, cancel_futures=True)
        for future in finished:
            with suppress(RollscopeError):
                self._store(self._receive(future))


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


def _run_watched(work: Sequence[tuple[RolloutSpec, Sequence[int]]]) -> list[ChunkResult]:
    for spec, _ in work:
        check_unchanged(spec.code)
    with watched():
        return run_chunks(work)


def _run_object(spec: RolloutSpec, seeds: Sequence[int], policy: Policy) -> list[ChunkResult]:
    return [run_chunk(spec, seeds, policy)]
