"""Every format of log or table of results. A new one is a module in `readers` and a line in `LOG_FORMATS`."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.errors import FormatError
from rollscope.formats.logs.frames.roles import find_roles, holds_scores
from rollscope.formats.logs.names import RETURNS, SCORES, first_of, is_evaluation, is_other_quantity
from rollscope.formats.logs.path_names import Guess, guess_names, names_a_seed
from rollscope.formats.logs.readers import table_files
from rollscope.formats.logs.readers.evaluations import read_evaluations
from rollscope.formats.logs.readers.mlflow import is_mlflow_run, read_mlflow_database, read_mlflow_run
from rollscope.formats.logs.readers.monitor import read_monitors
from rollscope.formats.logs.readers.progress import (
    is_d3rlpy_metric,
    is_progress,
    is_ray_result,
    read_d3rlpy,
    read_progress,
    read_ray_results,
)
from rollscope.formats.logs.readers.recorder import read_recorder
from rollscope.formats.logs.readers.seed_scores import read_seed_scores
from rollscope.formats.logs.readers.tensorboard import read_events
from rollscope.formats.logs.readers.wandb import read_wandb
from rollscope.formats.logs.readers.workbook import load_workbook, workbook_columns
from rollscope.formats.logs.run import RunLog
from rollscope.formats.logs.run_config import has_config
from rollscope.formats.logs.series import EVAL_RETURN, SCORE, TRAIN_RETURN, ParsedLog
from rollscope.formats.tables import table_stem
from rollscope.naming_options import NamingOptions

if TYPE_CHECKING:
    import pandas as pd

FLAGS = ("COMPLETED", "CRASH", "CRASH.txt", "OPENED", "UNHATCHED")
"""The empty files by which alfred says how far a run got."""


@dataclass(frozen=True)
class LogFormat:
    name: str
    files: str
    """A pattern for the whole name of a file, in any letter case."""


@dataclass(frozen=True)
class RunFormat(LogFormat):
    """A log of the one run in whose folder it lies."""

    read: Callable[[Sequence[Path]], ParsedLog]
    """Given all of one run's files of this format."""
    confirms: Callable[[Path], bool] = lambda _: True
    """Looks inside, where the name is not proof."""


@dataclass(frozen=True)
class TableFormat(LogFormat):
    """A file of rows and columns. `frames` finds the runs in it."""

    columns: Callable[[Path], Sequence[str]]
    """From the start of the file alone."""
    load: Callable[[Path, ParsedLog], "pd.DataFrame"]

    def holds_results(self, path: Path, *, in_run: bool) -> bool:
        """For a file that nobody pointed at. Within a run, it may be one more of that run's logs."""
        stem = table_stem(path)
        is_named = not in_run and guess_names((stem,)) != Guess() and not is_other_quantity(stem)
        try:
            headings = [table_files.heading(path, name) for name in self.columns(path)]
            return holds_scores(headings, is_named=is_named)
        except FormatError as error:
            # Text in another encoding is to be reported, not missed.
            return isinstance(error.__cause__, UnicodeDecodeError) and self is TEXT
        except (OSError, ValueError, TypeError, EOFError, RecursionError):
            return False

    def frame(self, path: Path, parsed: ParsedLog) -> "pd.DataFrame":
        import pyarrow as pa

        try:
            return self.load(path, parsed)
        except (OSError, ValueError, TypeError, EOFError, RecursionError, pa.ArrowException) as error:
            raise FormatError(f"{path} cannot be read ({error}). Export it again.") from error
        finally:
            pa.default_memory_pool().release_unused()


@dataclass(frozen=True)
class SummaryFormat(LogFormat):
    """A file of several runs, in a structure of its own."""

    read: Callable[[Path], list[RunLog]]


def is_own_table(path: Path) -> bool:
    """Whether a table is one curve of returns and names no run, as a training script's own log is."""
    try:
        roles = find_roles(_table_format(path).columns(path))
    except (FormatError, ValueError):
        return False
    return bool(roles.step and not roles.labels and first_of(roles.others, (*RETURNS, *SCORES[:-2])))


def _is_runs_table(path: Path) -> bool:
    return (names_a_seed(path.parent.name) or has_config(path.parent)) and is_own_table(path)


def _read_own_tables(paths: Sequence[Path]) -> ParsedLog:
    from rollscope.formats.logs.frames.runs import runs_from_frame

    parsed = ParsedLog()
    for path in paths:
        own = ParsedLog()
        runs = runs_from_frame(_table_format(path).frame(path, own), str(path), own, NamingOptions())
        if len(runs) != 1:
            raise FormatError(f"{path} lies in one run's folder, yet holds {len(runs)} runs. Move it out.")
        # Training and evaluation use the same names.
        common = (EVAL_RETURN, TRAIN_RETURN, SCORE)
        series = {
            key if key in common else f"{path.stem}/{key}": each for key, each in runs[0].series.items()
        }
        if SCORE in series and is_evaluation(path.stem):
            series.setdefault(EVAL_RETURN, series.pop(SCORE))
        parsed.merge(own)
        parsed.merge(ParsedLog(series=series, skipped=runs[0].skipped, notes=list(runs[0].notes)))
    return parsed


def _table_format(path: Path) -> TableFormat:
    return next(each for each in _matching(path.name) if isinstance(each, TableFormat))


OWN_TABLES = RunFormat(
    "curves",
    r"(?!training\.jsonl)"  # Rollscope's own curves, which the Train page reads.
    r"((eval|evaluation|test|train|training)([_-](log|metrics|results))?|logs?|metrics|scores|history)\.(csv|jsonl)",
    _read_own_tables,
    _is_runs_table,
)
MONITOR = RunFormat("monitor", r".*monitor\.csv", read_monitors)
TEXT = TableFormat("table", r".*\.[ct]sv(\.gz)?", table_files.text_columns, table_files.load_text)
SEED_SCORES = SummaryFormat("seed_scores", r".*seed_scores\.pkl", read_seed_scores)
# Where two of a run's logs hold the same quantity, the earlier is the more detailed, and stands.
LOG_FORMATS = (
    RunFormat("evaluations", r"evaluations\.npz", read_evaluations),
    MONITOR,
    RunFormat("alfred", r"train_recorder\.pkl", read_recorder),
    RunFormat("alfred", "|".join(map(re.escape, FLAGS)), lambda _: ParsedLog()),
    RunFormat("ray", r"result\.json", read_ray_results, is_ray_result),
    RunFormat("progress", r"progress\.(csv|txt)|log\.txt", read_progress, is_progress),
    RunFormat("tensorboard", r".*tfevents.*", read_events),
    RunFormat(
        "d3rlpy", r"(environment|evaluation|rollout_return|time_step)\.csv", read_d3rlpy, is_d3rlpy_metric
    ),
    RunFormat("wandb", r"run-.*\.wandb", read_wandb),
    RunFormat("mlflow", r"meta\.yaml", read_mlflow_run, is_mlflow_run),
    OWN_TABLES,
    SEED_SCORES,
    SummaryFormat("mlflow", r"(mlflow|mlruns)\.(db|sqlite3?)", read_mlflow_database),
    TEXT,
    TableFormat(
        "table", r".*\.(jsonl|ndjson)(\.gz)?", table_files.json_lines_columns, table_files.load_json_lines
    ),
    TableFormat("table", r".*\.json(\.gz)?", table_files.json_columns, table_files.load_json),
    TableFormat("table", r".*\.npy", table_files.array_columns, table_files.load_array),
    TableFormat("table", r".*\.parquet", table_files.parquet_columns, table_files.load_parquet),
    TableFormat("table", r".*\.xls[xm]", workbook_columns, load_workbook),
)
_PATTERNS = [(re.compile(each.files, re.I | re.S), each) for each in LOG_FORMATS]


@lru_cache(maxsize=4096)
def _matching(name: str) -> tuple[LogFormat, ...]:
    return tuple(each for pattern, each in _PATTERNS if pattern.fullmatch(name))


def logs_among(folder: Path, files: Iterable[str]) -> dict[str, RunFormat]:
    """Those of these paths within the folder that are a run's logs."""
    found: dict[str, RunFormat] = {}
    for file in sorted(files):
        for each in _matching(file.rpartition("/")[2]):
            if isinstance(each, RunFormat) and each.confirms(folder / file):
                found.setdefault(file, each)
    return found


def file_format(folder: Path, name: str) -> TableFormat | SummaryFormat | None:
    """The format of a file that stands alone, going by its name. None for a run's log."""
    found = next((each for each in _matching(name) if isinstance(each, TableFormat | SummaryFormat)), None)
    return None if found is None or logs_among(folder, [name]) else found


def given_format(path: Path) -> TableFormat | SummaryFormat:
    """A file that the user pointed at is read whatever its name."""
    return file_format(path.parent, path.name) or (SEED_SCORES if path.suffix.lower() == ".pkl" else TEXT)
