"""Loads a CSV, Parquet or JSON Lines table of results into a frame of numbers and categories."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs.run_files import log_format
from rollscope.formats.logs.score_columns import EXPECTED, find_roles, is_score
from rollscope.formats.logs.series import Reading
from rollscope.formats.logs.settings import flatten
from rollscope.formats.tables import Table, read_header, read_table

if TYPE_CHECKING:
    import pandas as pd

_FORMATS = {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_CHUNK_ROWS = 50_000


def may_be_table(name: str) -> bool:
    return name[name.rfind(".") :].lower() in _FORMATS and not log_format(name)


def table_columns(path: Path) -> list[str]:
    """The column names, from the start of the file. A file that cannot be read has none."""
    try:
        match _FORMATS.get(path.suffix.lower()):
            case "parquet":
                import pyarrow.parquet as pq

                return list(pq.read_schema(path).names)
            case "jsonl":
                return list({key: None for row in islice(_json_rows(path), 20) for key in row or ()})
            case _:
                return list(read_header(path, EXPECTED))
    except (FormatError, OSError, ValueError):
        return []


def load_frame(path: Path, reading: Reading) -> "pd.DataFrame":
    import pyarrow as pa

    try:
        match _FORMATS.get(path.suffix.lower()):
            case "parquet":
                return _load_parquet(path)
            case "jsonl":
                return _load_json_lines(path, reading)
            case _:
                return _load_text(read_table(path, expect=EXPECTED), reading)
    except (OSError, pa.ArrowException) as error:
        raise FormatError(f"{path} cannot be read ({error}). Export it again.") from error
    finally:
        pa.default_memory_pool().release_unused()


def _load_parquet(path: Path) -> "pd.DataFrame":
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, read_dictionary=pq.read_schema(path).names) as file:
        frame: pd.DataFrame = file.read(use_threads=False).to_pandas(ignore_metadata=True, self_destruct=True)
    return frame.drop(columns=[name for name in frame.columns if name.startswith("__index_level_")])


def _load_text(table: Table, reading: Reading) -> "pd.DataFrame":
    import pandas as pd

    labels = find_roles(table.columns).labels
    columns: dict[str, Any] = {}
    for name in filter(None, table.columns):
        numbers = None if name in labels else _numbers(table, name, reading)
        if numbers is None:
            codes, texts = table.labels(name)
            columns[name] = pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object))
        else:
            columns[name] = numbers
    return pd.DataFrame(columns, copy=False)


def _numbers(table: Table, name: str, reading: Reading) -> Any:
    """None for a column of text. A few stray cells do not make a column text."""
    try:
        return table.numbers(name)
    except FormatError as error:
        values = table.numbers(name, tolerant=True)  # An ambiguous number raises again.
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
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    with path.open(encoding=encoding, errors="replace") as file:
        for line in filter(str.strip, file):
            try:
                row = json.loads(line)
                yield flatten(row) if isinstance(row, dict) else None
            except (ValueError, RecursionError):
                yield None
