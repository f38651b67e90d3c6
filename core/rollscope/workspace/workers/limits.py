"""When a worker that runs episodes counts as hung or leaking, and how its end is explained."""

import math
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, Self

import psutil

from rollscope.errors import EpisodeError, UsageError

STEP_VARIABLE, MEMORY_VARIABLE = "ROLLSCOPE_STEP_TIMEOUT", "ROLLSCOPE_WORKER_GB"
GIGABYTE = 10**9
_STEP_SECONDS = 60.0
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True, kw_only=True)
class Limits:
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
        return cls(
            cause="memory", what=f"used too much memory ({used / GIGABYTE:.1f} GB)", advice=advice, seed=seed
        )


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
