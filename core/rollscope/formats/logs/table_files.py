"""Loads a table of results, in any of its file formats, into a frame of numbers and categories."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs.log_formats import log_format
from rollscope.formats.logs.names import is_other_quantity, is_score
from rollscope.formats.logs.path_names import Guess, guess_names
from rollscope.formats.logs.score_columns import EXPECTED, find_roles, holds_scores, split_download
from rollscope.formats.logs.series import SCORE, Reading
from rollscope.formats.logs.settings import flatten
from rollscope.formats.tables import Table, open_text, read_header, read_table

if TYPE_CHECKING:
    import pandas as pd

_CHUNK_ROWS = 50_000
_HEAD_CHARACTERS = 1 << 20
# NaN is a value that was logged, unlike a key that is absent.
_JSON = json.JSONDecoder(parse_constant=lambda _: math.inf)


@dataclass(frozen=True)
class TableFormat:
    columns: Callable[[Path], Sequence[str]]
    """From the start of the file alone."""
    load: Callable[[Path, Reading], "pd.DataFrame"]


def is_score_table(path: Path, *, in_run: bool) -> bool:
    """Whether a file that nobody pointed at holds results. Within a run, it may be one more of its logs."""
    if (kind := TABLE_FORMATS.get(path.suffix.lower())) is None or log_format(path.name):
        return False
    is_named = not in_run and guess_names((path.stem,)) != Guess() and not is_other_quantity(path.stem)
    try:
        return holds_scores([_heading(path, name) for name in kind.columns(path)], is_named=is_named)
    except FormatError as error:
        return (
            isinstance(error.__cause__, UnicodeDecodeError) and kind is _TEXT
        )  # To be reported, not missed.
    except (OSError, ValueError, EOFError, RecursionError):
        return False


def load_frame(path: Path, reading: Reading) -> "pd.DataFrame":
    import pyarrow as pa

    try:
        return TABLE_FORMATS.get(path.suffix.lower(), _TEXT).load(path, reading)
    except (OSError, ValueError, EOFError, RecursionError, pa.ArrowException) as error:
        raise FormatError(f"{path} cannot be read ({error}). Export it again.") from error
    finally:
        pa.default_memory_pool().release_unused()


def _heading(path: Path, name: str) -> str:
    return (name == "Value" and split_download(path.stem)[1]) or name


def _parquet_columns(path: Path) -> list[str]:
    import pyarrow.parquet as pq

    return list(pq.read_schema(path).names)


def _load_parquet(path: Path, _reading: Reading) -> "pd.DataFrame":
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, read_dictionary=pq.read_schema(path).names) as file:
        frame: pd.DataFrame = file.read(use_threads=False).to_pandas(ignore_metadata=True, self_destruct=True)
    return frame.drop(columns=[name for name in frame.columns if name.startswith("__index_level_")])


def _load_text(path: Path, reading: Reading) -> "pd.DataFrame":
    import pandas as pd

    table = read_table(path, expect=EXPECTED)
    labels = find_roles(table.columns).labels
    columns: dict[str, Any] = {}
    for name in filter(None, table.columns):
        numbers = None if name in labels else _numbers(table, name, reading)
        if numbers is None:
            codes, texts = table.labels(name)
            columns[name] = pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object))
        else:
            columns[_heading(path, name)] = numbers
    return pd.DataFrame(columns, copy=False)


def _numbers(table: Table, name: str, reading: Reading) -> Any:
    """None for a column of text. A few stray cells do not make a column text."""
    try:
        return table.logged(name)
    except FormatError as error:
        values = table.logged(name, tolerant=True)  # An ambiguous number raises again.
        if np.isfinite(values).sum() * 2 > len(values):
            reading.notes.append(str(error))
            return values
        if is_score(name) and not any(is_score(other) for other in table.columns if other != name):
            raise
        return None


def _load_json_lines(path: Path, reading: Reading) -> "pd.DataFrame":
    import pandas as pd

    rows, frames, damaged = _json_rows(path), [], 0
    while batch := list(islice(rows, _CHUNK_ROWS)):
        good = [row for row in batch if row is not None]
        damaged += len(batch) - len(good)
        frame = pd.DataFrame(good)
        frames.append(
            frame.astype({name: "category" for name in frame if pd.api.types.is_string_dtype(frame[name])})
        )
    if damaged and all(frame.empty for frame in frames):
        raise FormatError(f"{path} has no line that is a JSON object. Write one whole object on each line.")
    reading.skip(damaged, path.name, "line(s) that are cut, or are not a JSON object")
    # Column by column, and with names as categories, a long table is never in memory twice.
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for frame in frames for name in frame.columns):
        parts = [frame.pop(name) if name in frame else pd.Series(np.nan, frame.index) for frame in frames]
        is_text = all(part.dtype == "category" for part in parts)
        columns[name] = (
            pd.api.types.union_categoricals(parts) if is_text else pd.concat(parts, ignore_index=True)
        )
    return pd.DataFrame(columns, copy=False)


def _json_rows(path: Path) -> Iterator[dict[str, Any] | None]:
    """None for each damaged line."""
    with open_text(path) as file:
        for line in filter(str.strip, file):
            try:
                row = _JSON.decode(line)
                yield flatten(row) if isinstance(row, dict) else None
            except (ValueError, RecursionError):
                yield None


def _json_lines_columns(path: Path) -> list[str]:
    return list({key: None for row in islice(_json_rows(path), 20) for key in row or ()})


def _json_columns(path: Path) -> list[str]:
    with open_text(path) as file:
        if not (opening := re.match(r"\s*\[\s*(?=\{)", head := file.read(64))):
            return []
        return list(flatten(_JSON.raw_decode(head + file.read(_HEAD_CHARACTERS), opening.end())[0]))


def _load_json(path: Path, _reading: Reading) -> "pd.DataFrame":
    """A list of rows. A row may hold a whole curve, as a list of steps and lists of values."""
    import pandas as pd

    with open_text(path) as file:
        rows = _JSON.decode(file.read())
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError("it is not a list of objects, one for each run or row")
    frame = pd.DataFrame(map(flatten, rows))
    step = find_roles(list(frame.columns)).step
    lists = [
        name
        for name in frame.columns
        if (name == step or is_score(name)) and isinstance(frame[name][0], list)
    ]
    return frame.explode(lists, ignore_index=True).infer_objects() if step in lists else frame


def _array_columns(path: Path) -> list[str]:
    """An array says nothing of itself, so its name must be that of a run and no more, or speak of returns."""
    guess = guess_names((path.stem,))
    is_run = bool(guess.algorithm and guess.task and guess.seed is not None and path.stem[-1].isdigit())
    if (is_run or (is_score(path.stem) and (guess.algorithm or guess.task))) and np.load(path, "r").ndim == 1:
        return ["entry", SCORE]
    return []


def _load_array(path: Path, _reading: Reading) -> "pd.DataFrame":
    import pandas as pd

    values = np.load(path, "r")
    if not isinstance(values, np.ndarray) or values.ndim != 1 or values.dtype.kind not in "fiu":
        raise ValueError("it is not one curve, with one number for each evaluation")
    name = path.stem if is_other_quantity(path.stem) else SCORE
    return pd.DataFrame(
        {"entry": np.arange(1, len(values) + 1), name: np.where(np.isnan(values), np.inf, values)}
    )


_TEXT = TableFormat(lambda path: read_header(path, EXPECTED), _load_text)
TABLE_FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), _TEXT),
    **dict.fromkeys((".jsonl", ".ndjson"), TableFormat(_json_lines_columns, _load_json_lines)),
    ".json": TableFormat(_json_columns, _load_json),
    ".npy": TableFormat(_array_columns, _load_array),
    ".parquet": TableFormat(_parquet_columns, _load_parquet),
}
