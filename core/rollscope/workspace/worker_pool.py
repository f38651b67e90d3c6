"""Warm worker processes behind the `Executor` interface."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import psutil

from rollscope.errors import CancelledError, EpisodeError
from rollscope.user_code import imported_modules
from rollscope.workspace import worker_process

T = TypeVar("T")
_Work = tuple[Future[Any], Callable[[], Any]]


class WorkerPool(Executor):
    """Each worker is a loky executor of one process, started when there is work and no idle worker.

    In one shared executor, a crash or a kill would fail every call in flight. Here it fails one. loky
    does not import `__main__` again, so a user's script needs no guard and a page is never re-run.
    """

    def __init__(self, size: int, *, niceness: int = 0) -> None:
        self.size = size
        self._niceness = niceness
        self._queue: deque[_Work] = deque()
        self._workers: list[_Worker] = []
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        work = partial(fn, *args, **kwargs)
        call = partial(worker_process.call, list(imported_modules()), list(sys.path), work)
        with self._lock:
            if self._closed:
                raise CancelledError("Rollscope is shutting down.")
            self._queue.append((future, call))
            worker = next((worker for worker in self._workers if not worker.busy), None)
            if worker is None and len(self._workers) < self.size:
                self._workers.append(worker := _Worker(self._niceness))
            if worker is not None:
                worker.busy = True
                threading.Thread(target=self._serve, args=(worker,), daemon=True).start()
        return future

    def abort(self, future: Future[Any]) -> None:
        """Cancel a call, killing its worker if it has begun."""
        if not future.cancel():
            for worker in list(self._workers):
                if worker.current is future:
                    worker.kill()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        with self._lock:
            self._closed = True
            for future, _ in self._queue:
                future.cancel()
        for worker in self._workers:
            worker.kill()

    def _serve(self, worker: "_Worker") -> None:
        while True:
            with self._lock:
                if not self._queue:
                    worker.busy = False
                    return
                future, call = self._queue.popleft()
            if future.set_running_or_notify_cancel():
                worker.run(future, call)


class _Worker:
    def __init__(self, niceness: int) -> None:
        self.busy = False
        self.current: Future[Any] | None = None
        self._niceness = niceness
        self._executor: Any = None
        self._lock = threading.Lock()
        self._killed = False

    def run(self, future: Future[Any], call: Callable[[], Any]) -> None:
        self.current = future
        try:
            future.set_result(self._begin(call).result())
        except BaseException as error:
            future.set_exception(self._explained(error))
        self.current = None

    def _explained(self, error: BaseException) -> BaseException:
        if self._killed:
            return CancelledError("The job was stopped.")
        if isinstance(error, BrokenExecutor):
            return EpisodeError(
                "The worker process died: the env or the policy crashed it, or memory ran out."
            )
        return error

    def kill(self) -> None:
        with self._lock:
            self._killed = True
            executor, self._executor = self._executor, None
            if executor is None:
                return
            # loky's own kill waits on a worker's children one by one, and races with its queue.
            for pid in list(executor._processes or ()):
                with suppress(psutil.Error):
                    process = psutil.Process(pid)
                    for doomed in (*process.children(recursive=True), process):
                        doomed.kill()

    def _begin(self, call: Callable[[], Any]) -> Any:
        from loky import ProcessPoolExecutor

        with self._lock:
            self._killed = False
            if self._executor is not None:
                with suppress(BrokenExecutor):
                    return self._executor.submit(call)
            self._executor = ProcessPoolExecutor(
                max_workers=1,
                initializer=worker_process.prepare,
                initargs=(os.getpid(), self._niceness),
                env=worker_process.ENVIRONMENT,
            )
            _shield_from_ctrl_c()
            return self._executor.submit(call)


def _shield_from_ctrl_c() -> None:
    """A process inherits its starting thread's blocked signals, so it is quiet even while importing."""
    if hasattr(signal, "pthread_sigmask"):
        from multiprocessing import resource_tracker

        # Starting the tracker unblocks signals again, so it goes first.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
