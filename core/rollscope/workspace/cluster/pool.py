"""A Dask cluster behind the same interface as the local workers."""

import logging
import math
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError as FutureCancelledError
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from rollscope.errors import CancelledError, ClusterError, RollscopeError, describe_error, missing_extra
from rollscope.user_code import current_modules
from rollscope.workspace.cluster import packing
from rollscope.workspace.cluster.packing import refuse_mismatch, versions_for
from rollscope.workspace.workers.worker import Death, Isolation, Limits, WorkerDiedError

T = TypeVar("T")
_COUNT_EVERY_SECONDS = 1.0
_CALLS_PER_THREAD = 2
"""One runs while the other's result travels."""
_BYTES_KEPT = 500_000_000  # Between jobs.
CONNECT_SECONDS = 10


class ClusterPool(Executor):
    """Each file is sent once, as a Dask task named by its hash. Workers fetch it from each other, and
    the scheduler sends it again if all that held it have died."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._client: Any = None
        self._lock = threading.RLock()
        self._sent: dict[str, tuple[Any, int]] = {}
        """By hash, oldest first: the Dask future that keeps it on the cluster, and its size."""
        self._running: dict[Future[Any], Any] = {}
        self._jobs = 0
        self._threads, self._counted_at = 0, -math.inf

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._lock:
            if self._client is None or self._client.status != "running":
                self.shutdown()
                self._client, self._counted_at = connect(self._address), -math.inf
            self._jobs += 1
        try:
            if self.capacity() and not self._threads:
                logging.getLogger("rollscope").warning(
                    "rollscope: the cluster at %s has no workers yet. The job waits for them.", self._address
                )
            yield
        finally:
            with self._lock:
                self._jobs -= 1
                while not self._jobs and sum(size for _, size in self._sent.values()) > _BYTES_KEPT:
                    del self._sent[next(iter(self._sent))]

    def capacity(self) -> int:
        """How many calls keep it busy. Workers come and go, so it is asked again and again."""
        if time.monotonic() - self._counted_at > _COUNT_EVERY_SECONDS:
            try:
                self._threads = sum(self._client.nthreads().values())
            except Exception as error:
                raise lost(self._address) from error
            self._counted_at = time.monotonic()
        return _CALLS_PER_THREAD * max(1, self._threads)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self.submit_isolated(None, partial(fn, *args, **kwargs))

    def submit_isolated(self, isolation: Isolation | None, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._running[future] = None
        send = partial(self._send, future, work, Limits.from_environment(), isolation)
        threading.Thread(target=self._send_and_wait, args=(future, send), daemon=True).start()
        return future

    def release(self, name: str) -> None:
        """Nothing says which of Dask's workers has it. Each keeps only a few such processes."""

    def abort(self, future: Future[Any]) -> None:
        with self._lock:
            task = self._running.pop(future, None)
        if task is not None:
            with suppress(Exception):  # The scheduler may be gone, and then so is the task.
                task.cancel()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        client, self._client, self._sent = self._client, None, {}
        if client is not None:
            with suppress(Exception):
                client.close(timeout=2)

    def _send_and_wait(self, future: Future[Any], send: Callable[[], Any]) -> None:
        try:
            content, refusal = send().result()
            if refusal is not None:
                raise ClusterError(refusal)
            result, error = pickle.loads(content)
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(error)
        except (Exception, FutureCancelledError) as failure:
            stopped = CancelledError("The job was stopped.")
            future.set_exception(self._explained(failure) if future in self._running else stopped)
        finally:
            self._running.pop(future, None)

    def _send(
        self, future: Future[Any], work: Callable[[], Any], limits: Limits, isolation: Isolation | None
    ) -> Any:
        from rollscope.workspace.cluster.remote import RemoteCall

        packed = packing.pack(work)
        with self._lock:
            if future not in self._running:
                raise CancelledError("The job was stopped.")
            code_hash, code = packing.code_archive()
            call = RemoteCall(
                work=packed.work,
                places=[packing.place_of(file) for file in packed.files],
                code_hash=code_hash,
                modules=current_modules(),
                limits=limits,
                isolation=isolation,
            )
            inputs = [self._sent_once(code_hash, lambda: code)]
            inputs += [self._sent_once(one.sha256, partial(packing.content_of, one)) for one in packed.files]
            versions = versions_for(packed.packages)
            task = self._client.submit(_entry(), versions, pickle.dumps(call), *inputs, pure=False)
            self._running[future] = task
            return task

    def _sent_once(self, digest: str, read: Callable[[], bytes]) -> Any:
        import dask

        if digest not in self._sent:
            content = read()
            large = 2 * len(content) + 10**7
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": large}):
                task = self._client.submit(bytes, content, key=f"rollscope_file-{digest}")
            self._sent[digest] = task, len(content)
        return self._sent[digest][0]

    def _explained(self, error: BaseException) -> BaseException:
        from distributed import KilledWorker

        if isinstance(error, RollscopeError):
            return error
        if isinstance(error, KilledWorker):
            advice = "See the Dask workers' logs: they may lack memory, or their time may have run out."
            death = Death(cause="killed", what="lost one Dask worker after another", advice=advice)
            return WorkerDiedError(death)
        if isinstance(error, FutureCancelledError) or getattr(self._client, "status", None) != "running":
            return lost(self._address)
        return ClusterError(f"The cluster at {self._address} failed: {describe_error(error)}. See its logs.")


def _entry() -> Callable[..., tuple[bytes, str | None]]:
    """A nested function travels whole, so a scheduler needs no Rollscope, and a worker can ask for it."""

    def rollscope_episodes(*arguments: Any) -> tuple[bytes, str | None]:
        try:
            from rollscope.workspace.cluster.remote import run_remote_call
        except ImportError as error:
            return b"", (
                f"A worker of the cluster cannot import Rollscope ({error}). "
                "Install the same Rollscope and extras there as here, and restart the cluster."
            )
        return run_remote_call(*arguments)

    return rollscope_episodes


def connect(address: str) -> Any:
    """A `distributed.Client`. It listens on no port, and does not become Dask's default."""
    try:
        import distributed
    except ImportError as error:
        raise missing_extra("Running on a cluster", "cluster") from error

    with warnings.catch_warnings():
        # It is about packages that do not matter here, such as pandas. Those that do are checked.
        warnings.filterwarnings("ignore", "Mismatched versions")
        try:
            client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False, name="rollscope"
            )
        except Exception as error:
            raise ClusterError(
                f"No Dask scheduler answers at {address} ({error.__cause__ or error}). Check that it is "
                "running and that this computer can reach that port, or run without the cluster."
            ) from error
    try:
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        _check_dask(client, {"python": python, "distributed": distributed.__version__})
    except BaseException:
        client.close()
        raise
    return client


def lost(address: str) -> ClusterError:
    return ClusterError(
        f"The connection to the Dask scheduler at {address} was lost. Finished episodes are kept: "
        "start it again, then launch this again."
    )


def _check_dask(client: Any, here: dict[str, str]) -> None:
    found = client.get_versions()
    members = {"The cluster's scheduler": found["scheduler"]}
    members |= {f"The cluster's worker {address}": about for address, about in found["workers"].items()}
    for who, about in members.items():
        python = ".".join(about["packages"]["python"].split(".")[:2])
        refuse_mismatch(who, here, about["packages"] | {"python": python})
