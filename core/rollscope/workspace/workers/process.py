"""What a worker process does: read a call, make it, send the outcome back."""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from rollscope.engine import heartbeat
from rollscope.errors import EpisodeError, RollscopeError, describe_error
from rollscope.user_code import import_modules

ENVIRONMENT = {
    # Workers run side by side, and thread count changes float rounding.
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # Keeps ffmpeg in the worker's process group, so that it ends with the worker.
    "IMAGEIO_FFMPEG_NO_PREVENT_SIGINT": "1",
}


def serve(
    pipe: Connection, lifeline: Connection, shared: Any, parent: int, niceness: int, sources: Path | None
) -> None:
    _end_with(parent, lifeline)
    # It is the parent that stops us on Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # An env must not read the user's keys, nor print into a command's JSON.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _yield_to_others(niceness)
    heartbeat.write_to(shared)
    if sources is not None:
        sys.path.insert(0, str(sources))
    with suppress(EOFError, ConnectionError):  # The parent has gone.
        while os.getppid() == parent:
            pipe.send(_outcome(*pipe.recv()))
    os._exit(0)


def _outcome(modules: Sequence[str], search_path: Sequence[str], work: bytes) -> tuple[bytes, str | None]:
    """The pickled result and None, or the pickled error and its message."""
    sys.path.extend(entry for entry in search_path if entry not in sys.path)
    failure: Any
    try:
        import_modules(modules)
        return cloudpickle.dumps(pickle.loads(work)()), None
    except RollscopeError as error:
        failure = error
    except BaseException as error:
        # A foreign exception may not survive pickling, and its class may import torch in the parent.
        failure = EpisodeError(describe_error(error))
        failure.add_note("In the worker:\n" + traceback.format_exc())
    finally:
        sys.stdout.flush()  # A worker ends by a kill, which flushes nothing.
    return cloudpickle.dumps(failure), str(failure)


def _yield_to_others(niceness: int) -> None:
    if niceness and hasattr(os, "nice"):
        os.nice(niceness)
    with suppress(OSError):
        # When memory runs out, Linux should end a worker and not the server.
        Path("/proc/self/oom_score_adj").write_text("800")


def _end_with(parent: int, lifeline: Connection) -> None:
    """However the parent ends, so does this process, with all that it has started."""
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)
    threading.Thread(target=_watch_parent, args=(parent,), daemon=True).start()
    if sys.platform == "linux":
        import fcntl

        # That thread cannot run while an env is stuck in C code. So the kernel is asked to send our group
        # SIGKILL when the parent's end of this pipe closes.
        with suppress(OSError):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
