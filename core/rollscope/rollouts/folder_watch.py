"""Evaluating checkpoints as a training run writes them."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from rollscope.files import short_path
from rollscope.formats.items import Item, checkpoint_order
from rollscope.rollouts.results import WatchState
from rollscope.rollouts.sources import RolloutPlanner
from rollscope.specs import Json
from rollscope.workspace.folders import library_items
from rollscope.workspace.home import open_workspace
from rollscope.workspace.rollout_job import run_rollouts
from rollscope.workspace.rollout_records import RolloutRecord
from rollscope.workspace.runner import POLL_SECONDS, JobContext

_LOOK_EVERY_SECONDS = 1.0
# A large folder on a network disk is looked at less often, so that looking takes a tenth of the time.
_REST_PER_SECOND_OF_LOOKING = 9
QUIET_SECONDS = 2.0
"""A file must stay as it is for this long before it is opened."""
PATIENCE_SECONDS = 60.0
"""And for this long before a failure to open it counts: a slow disk may stall in the middle."""
_COMPANIONS = (".pkl", ".yml", ".yaml")
_STEP = re.compile(r"\d{2,}")


class Watcher:
    """The body of a watch job."""

    def __init__(
        self, folder: Path, planner: RolloutPlanner, idle: float | None, workers: int | None
    ) -> None:
        self._folder = folder
        self._planner = planner
        self._idle = math.inf if idle is None else idle
        self._workers = workers
        self._workspace = open_workspace()
        self._arrivals = Arrivals()
        # By step as well as path, so that a `latest.zip` that is saved over leaves a curve.
        self._records: dict[tuple[str, int | None], RolloutRecord] = {}
        self._published = self.request()
        self._episodes = 0
        self._counts = {"ran": 0, "cached": 0}

    def request(self, *, evaluating: int = 0) -> Json:
        runs = list(dict.fromkeys(record.run for record in self._records.values()))
        ordered = sorted(self._records.values(), key=lambda one: (runs.index(one.run), one.step or 0))
        state = WatchState(
            folder=short_path(self._folder), evaluating=evaluating, waiting=self._arrivals.waiting
        )
        return {"watch": asdict(state), "rollouts": list(dict.fromkeys(record.id for record in ordered))}

    def run(self, job: JobContext) -> dict[str, int]:
        while True:
            began = time.monotonic()
            items = self._checkpoints()
            ready = self._arrivals.take(items)
            rest = max(_LOOK_EVERY_SECONDS, _REST_PER_SECOND_OF_LOOKING * (time.monotonic() - began))
            self._evaluate(job, ready, patient=True)
            if not ready and time.time() - self._arrivals.last_change >= self._idle:
                self._evaluate(job, self._arrivals.take(items, everything=True), patient=False)
                return self._counts
            while time.monotonic() < began + rest:
                job.check()
                time.sleep(POLL_SECONDS)
            job.check()

    def _checkpoints(self) -> list[Item]:
        items = [item for item in library_items([self._folder]) if item.kind == "checkpoint"]
        return sorted(items, key=checkpoint_order(items))

    def _evaluate(self, job: JobContext, items: Sequence[Item], *, patient: bool) -> None:
        by_path = {short_path(item.path): item for item in items}
        records = []
        for record in self._planner.plan(items) if items else ():
            if record.spec is not None or not (patient and self._arrivals.put_back(by_path[record.policy])):
                records.append(self._add(record))
        if records:
            self._workspace.rollouts.save(records)
            self._publish(job, evaluating=len(records))
            self._run_episodes(job, records)
        self._publish(job)

    def _add(self, record: RolloutRecord) -> RolloutRecord:
        """It takes the place of what the same file gave at the same step, and of its failures."""
        for place, earlier in list(self._records.items()):
            if place[0] == record.policy and (place[1] == record.step or self._has_failed(earlier)):
                del self._records[place]
        if any(earlier.name == record.name for earlier in self._records.values()):
            apart = len(self._records) + 1 if record.step is None else f"step {record.step:,}"
            record = replace(record, name=f"{record.name} ({apart})")
        self._records[record.policy, record.step] = record
        return record

    def _has_failed(self, record: RolloutRecord) -> bool:
        return self._workspace.rollouts.get(record.id).error is not None

    def _run_episodes(self, job: JobContext, records: Sequence[RolloutRecord]) -> None:
        before = self._episodes

        def progress(done: int, total: int, **metrics: float) -> None:
            self._episodes = before + total
            job.progress(before + done, before + total)

        counts = run_rollouts(
            self._workspace, replace(job, progress=progress), records, workers=self._workers
        )
        self._counts = {name: count + counts[name] for name, count in self._counts.items()}

    def _publish(self, job: JobContext, *, evaluating: int = 0) -> None:
        if (request := self.request(evaluating=evaluating)) != self._published:
            self._published = request
            self._workspace.jobs.update(job.id, request=request)


@dataclass(kw_only=True)
class _SeenFile:
    state: object
    changed: float
    wait: float
    taken: bool = False


class Arrivals:
    """Remembers each checkpoint's size and time from one listing to the next."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._seen: dict[str, _SeenFile] = {}
        self._first_look = True
        self.last_change = clock()

    @property
    def waiting(self) -> int:
        return sum(not file.taken for file in self._seen.values())

    def take(self, items: Sequence[Item], *, everything: bool = False) -> list[Item]:
        """Given a new listing, those that are ready. Each is given once, and again if its files change."""
        now, companions = self._clock(), cache(_companions)
        seen, ready = {}, []
        for item in items:
            stamps = _stamps(Path(item.path))
            beside = companions(item.run or str(Path(item.path).parent))
            own = [beside[step] for step in ("", *_STEP.findall(Path(item.path).name))]
            file = self._seen.get(item.path)
            if file is None or file.state != (item, stamps, own):
                written = max((modified for _, modified in stamps), default=now)
                changed = min(now, written) if self._first_look else now
                file = _SeenFile(state=(item, stamps, own), changed=changed, wait=QUIET_SECONDS)
                self.last_change = now
            if not file.taken and (everything or now - file.changed >= file.wait):
                file.taken = True
                ready.append(item)
            seen[item.path] = file
        self._seen, self._first_look = seen, False
        return ready

    def put_back(self, item: Item) -> bool:
        """For one that could not be opened. True if it may be half written, and will be given again."""
        file = self._seen[item.path]
        if self._clock() - file.changed >= PATIENCE_SECONDS:
            return False
        file.taken, file.wait = False, PATIENCE_SECONDS
        return True


def _stamps(path: Path) -> list[tuple[int, float]]:
    # A TensorFlow checkpoint is an index and its data files.
    parts = sorted(path.parent.glob("*.data-*-of-*")) if path.suffix == ".index" else []
    stamps = []
    for file in (path, *(part for part in parts if part.stem == path.stem)):
        with suppress(OSError):
            status = file.stat()
            stamps.append((status.st_size, status.st_mtime))
    return stamps


def _companions(run: str) -> dict[str, list[object]]:
    """A run's statistics and configs, by the step in their names; they are saved after the weights.

    Of one with no step, only its presence counts. It may be saved again at every evaluation.
    """
    found: dict[str, list[object]] = defaultdict(list)
    with suppress(OSError):
        for file in sorted((*Path(run).glob("*.*"), *Path(run).glob("*/*.*"))):
            if file.suffix in _COMPANIONS:
                steps = _STEP.findall(file.name)
                found[steps[-1] if steps else ""].append((file, steps and _stamps(file)))
    return found
