"""Notices the checkpoints that a training run writes, and tells a finished file from one being written."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rollscope.formats.items import Item

QUIET_SECONDS = 2.0
"""A file must stay as it is for this long before it is opened."""
PATIENCE_SECONDS = 60.0
"""And for this long before a failure to open it counts: a slow disk may stall in the middle."""
_COMPANIONS = (".pkl", ".yml", ".yaml")
_STEP = re.compile(r"\d{2,}")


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
