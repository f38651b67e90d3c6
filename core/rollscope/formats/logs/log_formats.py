"""Every format in which a run's folder may hold a log. A new one is a module and a line here."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rollscope.formats.logs.evaluations import read_evaluations
from rollscope.formats.logs.monitor import read_monitors
from rollscope.formats.logs.progress import is_progress, read_progress
from rollscope.formats.logs.recorder import read_recorder
from rollscope.formats.logs.series import Reading
from rollscope.formats.logs.tensorboard import read_events

FLAGS = ("COMPLETED", "CRASH", "CRASH.txt", "OPENED", "UNHATCHED")
"""The empty files by which alfred says how far a run got."""


@dataclass(frozen=True)
class LogFormat:
    name: str
    files: str
    """A pattern for the whole name of a file, in any letter case."""
    read: Callable[[Sequence[Path]], Reading]
    """Given all of one run's files of this format."""
    confirms: Callable[[Path], bool] = lambda _: True
    """Looks inside, where the name is not proof."""


MONITOR = LogFormat("monitor", r".*monitor\.csv", read_monitors)
# Where two hold the same quantity, the earlier is the more detailed, and stands.
LOG_FORMATS = (
    LogFormat("evaluations", r"evaluations\.npz", read_evaluations),
    MONITOR,
    LogFormat("alfred", r"train_recorder\.pkl", read_recorder),
    LogFormat("alfred", "|".join(map(re.escape, FLAGS)), lambda _: Reading()),
    LogFormat("progress", r"progress\.(csv|txt)", read_progress, is_progress),
    LogFormat("tensorboard", r".*tfevents.*", read_events),
)
_ANY = re.compile("|".join(f"(?P<f{at}>{each.files})" for at, each in enumerate(LOG_FORMATS)), re.I | re.S)


@lru_cache(maxsize=4096)
def log_format(name: str) -> LogFormat | None:
    found = _ANY.fullmatch(name)
    return found and LOG_FORMATS[int(str(found.lastgroup)[1:])]


def logs_among(folder: Path, files: Iterable[str]) -> dict[str, LogFormat]:
    """Those of these paths within the folder that are logs."""
    named = ((file, log_format(file.rpartition("/")[2])) for file in sorted(files))
    return {file: found for file, found in named if found and found.confirms(folder / file)}
