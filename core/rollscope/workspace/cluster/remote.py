"""What a Dask worker does with a call: hand it to the same watched, one-thread process as at home.

So the numbers are the same, and an env that crashes or hangs does not take the Dask worker with it.
"""

import io
import multiprocessing
import pickle
import tempfile
import threading
import zipfile
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from distributed import get_worker

from rollscope.errors import CancelledError, ClusterError, RollscopeError
from rollscope.workspace.cluster.packing import call_packed, check_versions, store_file
from rollscope.workspace.workers.pool import REPEATABLE, WorkerPool
from rollscope.workspace.workers.worker import Call, Isolation, Limits

_POLL_SECONDS = 0.2
_POOLS_KEPT = 2
_pools: dict[Path, WorkerPool] = {}
_lock = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class RemoteCall:
    work: bytes
    places: list[tuple[str, str]]
    """Of its files, whose contents come beside it."""
    code_hash: str
    modules: dict[str, str]
    limits: Limits
    isolation: Isolation | None


def run_remote_call(
    versions: dict[str, str], call: bytes, code: bytes, *contents: bytes
) -> tuple[bytes, str | None]:
    """The pickled result or error, and a message if this worker cannot do such work at all.

    `versions` and that message are plain data, because the two sides may not have the same classes.
    """
    worker = get_worker()
    try:
        check_versions(versions, worker.address)
        return pickle.dumps((_run(worker, pickle.loads(call), code, contents), None)), None
    except ClusterError as error:
        return b"", str(error)
    except RollscopeError as error:
        return pickle.dumps((None, error)), None


def _run(worker: Any, call: RemoteCall, code: bytes, contents: tuple[bytes, ...]) -> Any:
    folder = Path(worker.local_directory) / "rollscope"
    try:
        for place, content in zip(call.places, contents, strict=True):
            store_file(folder, place, content)
        _unzip(code, sources := folder / call.code_hash)
    except OSError as error:
        raise ClusterError(
            f"The cluster's worker {worker.address} cannot write in {folder} ({error.strerror}). "
            "Free some space there, or start it with another --local-directory."
        ) from error
    work = pickle.dumps(partial(call_packed, call.work, folder))
    pool = _pool_for(sources, worker.state.nthreads)
    future = pool.submit_call(Call(call.modules, [], work, call.limits, call.isolation))
    task = worker.state.tasks[worker.get_current_task()]
    while not wait([future], timeout=_POLL_SECONDS).done:
        # Dask cannot stop a thread, so it only marks a task that was cancelled or whose client has gone.
        if task.state == "cancelled":
            pool.abort(future)
            raise CancelledError("The job was stopped.")
    return future.result()


def _pool_for(sources: Path, size: int) -> WorkerPool:
    """A process imports a module once, so each version of the user's code has processes of its own."""
    # A nanny's workers are daemons, which may start no process. Ours end with their parent all the same.
    multiprocessing.current_process().daemon = False
    with _lock:
        _pools.setdefault(sources, WorkerPool(size, tries=REPEATABLE, sources=sources))
        _pools[sources] = _pools.pop(sources)  # Last is the most recently used.
        for older in list(_pools.values())[:-_POOLS_KEPT]:
            older.close_idle()
        return _pools[sources]


def _unzip(archive: bytes, target: Path) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            (draft := Path(scratch) / "draft").mkdir()
            zipfile.ZipFile(io.BytesIO(archive)).extractall(draft)
            with _lock:
                if not target.exists():
                    draft.rename(target)
