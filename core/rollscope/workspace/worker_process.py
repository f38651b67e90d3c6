"""What a worker process does on starting, and around each call."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from rollscope.errors import EpisodeError, RollscopeError, describe_error
from rollscope.user_code import import_modules

# Workers run side by side, and thread count changes float rounding.
ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_LEAK_BYTES = 4_000_000_000


def prepare(parent: int, niceness: int) -> None:
    import loky.process_executor

    # loky replaces a worker that has grown by 300 MB, which merely importing torch would trigger.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = _LEAK_BYTES
    # Ctrl-C reaches the whole process group, but it is the parent that stops us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What an env prints must not end up in a command's JSON.
    os.dup2(2, 1)
    if niceness and hasattr(os, "nice"):
        os.nice(niceness)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def call(modules: Sequence[str], search_path: Sequence[str], work: Callable[[], Any]) -> Any:
    sys.path.extend(entry for entry in search_path if entry not in sys.path)
    try:
        import_modules(modules)
        return work()
    except RollscopeError:
        raise
    except (Exception, SystemExit) as error:
        # A foreign exception may not survive pickling, and its class may import torch in the parent.
        raise EpisodeError(describe_error(error)) from error


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
