"""Warm worker processes behind the `Executor` interface."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from rollscope.errors import CancelledError
from rollscope.user_code import current_modules
from rollscope.workspace.workers.worker import Call, Isolation, Limits, Worker, WorkerDiedError

T = TypeVar("T")
REPEATABLE = 3
"""The `tries` of a pool whose calls are safe to make again."""
_ISOLATED_PER_WORKER = 2


class WorkerPool(Executor):
    """A worker is started when there is work and no idle one. A crash or a kill costs only its own call."""

    def __init__(self, size: int, *, niceness: int = 0, tries: int = 1, sources: Path | None = None) -> None:
        """A call whose worker something else kills is made `tries` times. Modules in `sources` come first."""
        self.size = size
        self._new_worker = partial(Worker, niceness, sources)
        self._tries = tries
        self._queue: deque[tuple[Future[Any], Call]] = deque()
        self._idle: list[Worker] = []
        self._isolated: dict[str, Worker] = {}
        """By name, oldest first."""
        self._running: dict[Future[Any], Worker | None] = {}
        self._threads = 0
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self.submit_isolated(None, partial(fn, *args, **kwargs))

    def submit_isolated(self, isolation: Isolation | None, work: Callable[[], T]) -> Future[T]:
        limits = Limits.from_environment()
        call = Call(current_modules(), list(sys.path), cloudpickle.dumps(work), limits, isolation)
        return self.submit_call(call)

    def release(self, name: str) -> None:
        """End the process that was kept under this name, if there is one."""
        with self._lock:
            worker = self._isolated.pop(name, None)
        if worker is not None:
            worker.close()

    def submit_call(self, call: Call) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._closed:
                raise CancelledError("Rollscope is shutting down.")
            self._queue.append((future, call))
            if self._threads < self.size:
                self._threads += 1
                threading.Thread(target=self._serve, daemon=True).start()
        return future

    def abort(self, future: Future[Any]) -> None:
        """Cancel a call, killing its worker if it has begun."""
        if not future.cancel():
            with self._lock:
                worker = self._running.pop(future, None)
            if worker is not None:
                worker.kill()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        with self._lock:
            self._closed = True
            futures = [*(future for future, _ in self._queue), *self._running]
        for future in futures:
            self.abort(future)
        self.close_idle()

    def close_idle(self) -> None:
        with self._lock:
            idle, self._idle, self._isolated = [*self._idle, *self._isolated.values()], [], {}
        for worker in idle:
            worker.close()

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._threads -= 1
                    return
                future, call = self._queue.popleft()
                if not future.set_running_or_notify_cancel():
                    continue
                self._running[future] = None
            try:
                future.set_result(self._run(future, call))
            except Exception as error:
                future.set_exception(error)
            finally:
                with self._lock:
                    self._running.pop(future, None)

    def _run(self, future: Future[Any], call: Call) -> Any:
        tries = self._tries
        while True:
            worker = self._take_worker(future, call)
            try:
                return worker.call(call)
            except WorkerDiedError as error:
                if future not in self._running:
                    raise CancelledError("The job was stopped.") from None
                if error.death.cause != "killed" or (tries := tries - 1) == 0:
                    raise
            finally:
                # Before the caller hears, so that its next call finds this worker and starts no cold one.
                self._give_back(future, call, worker)

    def _take_worker(self, future: Future[Any], call: Call) -> Worker:
        with self._lock:
            if future not in self._running:
                raise CancelledError("The job was stopped.")
            ready = self._idle
            if call.isolation is not None:
                left = self._isolated.pop(call.isolation.reuse or "", None)
                ready = [] if left is None else [left]
            while ready and (not ready[-1].is_alive() or ready[-1].is_outdated(call)):
                ready.pop().close()
            worker = self._running[future] = ready.pop() if ready else self._new_worker()
            return worker

    def _give_back(self, future: Future[Any], call: Call, worker: Worker) -> None:
        with self._lock:
            is_fit = future in self._running and worker.is_alive() and not self._closed
            if future in self._running:
                self._running[future] = None
            if is_fit and call.isolation is None:
                self._idle.append(worker)
                return
            if is_fit and call.isolation is not None and call.isolation.keep_as is not None:
                self._isolated[call.isolation.keep_as] = worker
                if len(self._isolated) <= _ISOLATED_PER_WORKER * self.size:
                    return
                worker = self._isolated.pop(next(iter(self._isolated)))
        worker.close()
