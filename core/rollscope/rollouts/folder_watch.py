"""Evaluating checkpoints as a training run writes them."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from rollscope.files import short_path
from rollscope.formats.items import Item, checkpoint_order
from rollscope.rollouts.arrivals import Arrivals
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
        return {
            "watch": asdict(state),
            "rollouts": list(dict.fromkeys(record.id for record in ordered)),
        }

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
