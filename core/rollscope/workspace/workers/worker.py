"""One worker process, as its parent sees it: started, called, watched and ended."""

import math
import os
import pickle
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import Pipe, resource_tracker
from multiprocessing.reduction import ForkingPickler
from multiprocessing.sharedctypes import RawArray
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import psutil

from rollscope.engine import heartbeat
from rollscope.errors import EpisodeError, UsageError, WorkspaceError
from rollscope.workspace.workers.process import ENVIRONMENT, serve

STEP_VARIABLE, MEMORY_VARIABLE = "ROLLSCOPE_STEP_TIMEOUT", "ROLLSCOPE_WORKER_GB"
GIGABYTE = 10**9
_STEP_SECONDS = 60.0
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_POLL_SECONDS = 0.1
_EXIT_SECONDS = 5
_HEARTBEAT_CELLS = 16
"""More than a heartbeat needs, so that two workers never write to one cache line."""
_LOADING_ALLOWANCE = 5
"""Importing a simulator and loading a policy may take this many times a step's limit."""
_NEARLY_FULL_PERCENT = 95
_MOST_GROWTH = 4 * GIGABYTE


@dataclass(frozen=True, kw_only=True)
class Limits:
    """When a watched worker counts as hung or leaking."""

    step_seconds: float
    gigabytes: float | None
    """None is half of the memory of the machine that the worker is on."""

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            step_seconds=_positive(STEP_VARIABLE) or _STEP_SECONDS, gigabytes=_positive(MEMORY_VARIABLE)
        )

    @property
    def memory_bytes(self) -> float:
        return _machine_bytes() / 2 if self.gigabytes is None else self.gigabytes * GIGABYTE


@dataclass(frozen=True, kw_only=True)
class Death:
    cause: Literal["crash", "killed", "hang", "memory"]
    what: str
    """Completes "The worker ..." or "The episode ..."."""
    advice: str
    seed: int | None = None
    """Of the episode whose env was at work."""

    @classmethod
    def of_exit(cls, code: int, seed: int | None) -> Self:
        name = next((one.name for one in signal.Signals if one.value == -code), f"exit code {code}")
        if name in ("SIGKILL", "SIGTERM"):
            advice = "That is what the system does when memory runs out. Use fewer workers, or find the leak."
            return cls(cause="killed", what=f"was killed ({name})", advice=advice, seed=seed)
        advice = "The fault is in the env or the policy; set PYTHONFAULTHANDLER=1 to see where."
        return cls(cause="crash", what=f"crashed ({name})", advice=advice, seed=seed)

    @classmethod
    def of_hang(cls, seconds: float, seed: int | None) -> Self:
        advice = f"If the env is only slow, set {STEP_VARIABLE} to more seconds."
        return cls(cause="hang", what=f"hung: no step ended in {seconds:g} s", advice=advice, seed=seed)

    @classmethod
    def of_memory(cls, used: int, seed: int | None) -> Self:
        advice = f"The env may be leaking. If it needs that much, set {MEMORY_VARIABLE} higher."
        what = f"used too much memory ({used / GIGABYTE:.1f} GB)"
        return cls(cause="memory", what=what, advice=advice, seed=seed)


class WorkerDiedError(EpisodeError):
    def __init__(self, death: Death) -> None:
        super().__init__(death)
        self.death = death

    def __str__(self) -> str:
        where = "" if self.death.seed is None else f" in the episode with seed {self.death.seed}"
        return f"The worker process {self.death.what}{where}. {self.death.advice}"


def _positive(variable: str) -> float | None:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    with suppress(ValueError):
        if 0 < (value := float(text)) <= math.inf:
            return value
    raise UsageError(f"{variable} is '{text}'. Set it to a number above 0, or to inf for no limit.")


@cache
def _machine_bytes() -> int:
    sizes = [int(psutil.virtual_memory().total)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes)


class Isolation(NamedTuple):
    """Asks for a process that has done nothing else. A series of calls may hand one on by name."""

    reuse: str | None = None
    """The name of a process that an earlier call kept. If it is gone, a new process stands in."""
    keep_as: str | None = None
    """The name to keep it under. None ends it after this call."""


class Call(NamedTuple):
    modules: Mapping[str, str]
    """The user's, imported first, with the hashes of their sources."""
    search_path: Sequence[str]
    work: bytes
    """A pickled function of no arguments."""
    limits: Limits
    isolation: Isolation | None = None


class Worker:
    """A loky process, which does not import `__main__` again: a user's script needs no guard, and a page is
    never re-run. loky's executor is not used, because its semaphores outlive a server that is terminated."""

    def __init__(self, niceness: int, sources: Path | None) -> None:
        from loky.backend.process import LokyProcess

        try:
            self._heartbeat = RawArray("q", _HEARTBEAT_CELLS)
            self._pipe, their_pipe = Pipe()
            their_lifeline, self._lifeline = Pipe(duplex=False)
            with their_pipe, their_lifeline:
                channels = (their_pipe, their_lifeline, _Shared(self._heartbeat))
                arguments = (*channels, os.getpid(), niceness, sources)
                self._process = LokyProcess(target=serve, args=arguments, env=ENVIRONMENT)
                _shield_from_ctrl_c()
                self._process.start()
            self._usage = psutil.Process(self._process.pid)
        except (OSError, psutil.Error) as error:
            raise WorkspaceError(
                f"A worker process cannot be started ({error}). Check the free memory and disk space."
            ) from error
        self._first_size: int | None = None
        self._modules: dict[str, str] = {}
        # It runs once, and at the latest on our way out, when Python would otherwise wait for the worker.
        self._kill = Finalize(self, _kill_tree, args=(self._usage,), exitpriority=0)

    def call(self, call: Call) -> Any:
        self._modules |= call.modules
        try:
            self._pipe.send((list(call.modules), call.search_path, call.work))
            self._wait(call.limits)
            content, message = self._pipe.recv()
        except (EOFError, OSError):
            code = self._exit_code()
            raise WorkerDiedError(Death.of_exit(code, heartbeat.read_from(self._heartbeat).seed)) from None
        self._retire_if_bloated(call.limits)
        if message is None:
            return pickle.loads(content)
        error: BaseException = EpisodeError(message)
        with suppress(TypeError):  # An error class with arguments of its own.
            error = pickle.loads(content)
        raise error

    def is_outdated(self, call: Call) -> bool:
        """Whether it has imported other code of the user's than this call's. Python imports a module once."""
        return not self._modules.items() <= call.modules.items()

    def is_alive(self) -> bool:
        return self._kill.still_active() and self._process.exitcode is None

    def kill(self) -> None:
        """From any thread."""
        self._kill()

    def close(self) -> None:
        """From the thread that calls it, or when none does."""
        self.kill()
        self._process.join(_EXIT_SECONDS)
        self._pipe.close()
        self._lifeline.close()

    def _wait(self, limits: Limits) -> None:
        # Polls are counted, not timed, so that a laptop's sleep is not taken for a hang.
        last, silent_polls, smallest = None, 0, None
        while not self._pipe.poll(_POLL_SECONDS):
            if self._process.exitcode is not None:
                raise EOFError  # A child of its own is holding the pipe open.
            now = heartbeat.read_from(self._heartbeat)
            last, silent_polls = now, silent_polls + 1 if now == last else 0
            if not now.watched:
                continue
            allowed = limits.step_seconds * (1 if now.beats and not now.patiently else _LOADING_ALLOWANCE)
            size = self._size()
            smallest = min(size, smallest or size)
            if silent_polls * _POLL_SECONDS > allowed:
                death = Death.of_hang(allowed, now.seed)
            elif now.patiently:
                continue
            elif size > limits.memory_bytes or (size - smallest > GIGABYTE and _machine_is_nearly_full()):
                death = Death.of_memory(size, now.seed)
            else:
                continue
            self.kill()
            raise WorkerDiedError(death)

    def _exit_code(self) -> int:
        # Its pipe closes a moment before it has one.
        deadline = time.monotonic() + _EXIT_SECONDS
        while (code := self._process.exitcode) is None and time.monotonic() < deadline:
            time.sleep(0.01)
        self.kill()
        return 1 if code is None else int(code)

    def _retire_if_bloated(self, limits: Limits) -> None:
        """A slow leak is cured between calls, where it costs no episode."""
        size = self._size()
        self._first_size = self._first_size or size
        if size - self._first_size > min(_MOST_GROWTH, limits.memory_bytes / 4):
            self.kill()

    def _size(self) -> int:
        try:
            return int(self._usage.memory_info().rss)
        except psutil.Error:
            return 0


class _Shared:
    """Only multiprocessing's own pickler knows how to pass shared memory to a new process."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (bytes(ForkingPickler.dumps(self._array)),)


def _machine_is_nearly_full() -> bool:
    return bool(psutil.virtual_memory().percent > _NEARLY_FULL_PERCENT)


def _kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.Error):
                member.kill()
    # The children of a worker that has crashed are found only by their group. Its id may be another's by now.
    if hasattr(os, "killpg") and (process.is_running() or not psutil.pid_exists(process.pid)):
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


def _shield_from_ctrl_c() -> None:
    """A process inherits its starting thread's blocked signals, so it is quiet even while importing."""
    if hasattr(signal, "pthread_sigmask"):
        # Starting the tracker unblocks signals again, so it goes first.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
