"""Loads a table of results, in any of its file formats, into a frame of numbers and categories."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.logs.frames.roles import EXPECTED, POSITION, find_roles, split_download
from rollscope.formats.logs.names import is_other_quantity, is_score
from rollscope.formats.logs.path_names import guess_names
from rollscope.formats.logs.run_config import CONFIG_FILES
from rollscope.formats.logs.series import SCORE, ParsedLog
from rollscope.formats.logs.settings import flatten
from rollscope.formats.tables import Table, open_text, read_header, read_table, table_stem

if TYPE_CHECKING:
    import pandas as pd

_CHUNK_ROWS = 50_000
_HEAD_CHARACTERS, _MOST_NESTED_CHARACTERS = 1 << 20, 1 << 25
_OWN_BUNDLE = re.compile(r'\{"format":\d+,"jobs":')
_NESTING_KEY = re.compile(r'"([^"]{1,80})"\s*:\s*[\[{]')
# NaN is a value that was logged, unlike a key that is absent.
_JSON = json.JSONDecoder(parse_constant=lambda _: math.inf)
_LOW = ("low", "random", "min", "random_score")
_HIGH = ("high", "human", "expert", "max", "human_score")


def heading(path: Path, name: str) -> str:
    """TensorBoard heads a downloaded curve `Value`, and puts its tag in the name of the file."""
    return (name == "Value" and split_download(table_stem(path))[1]) or name


def parquet_columns(path: Path) -> list[str]:
    import pyarrow.parquet as pq

    return list(pq.read_schema(path).names)


def load_parquet(path: Path, _parsed: ParsedLog) -> "pd.DataFrame":
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, read_dictionary=pq.read_schema(path).names) as file:
        frame: pd.DataFrame = file.read(use_threads=False).to_pandas(ignore_metadata=True, self_destruct=True)
    return frame.drop(columns=[name for name in frame.columns if name.startswith("__index_level_")])


def text_columns(path: Path) -> Sequence[str]:
    return read_header(path, EXPECTED)


def load_text(path: Path, parsed: ParsedLog) -> "pd.DataFrame":
    import pandas as pd

    table = read_table(path, expect=EXPECTED)
    labels = find_roles(table.columns).labels
    columns: dict[str, Any] = {}
    for name in filter(None, table.columns):
        numbers = None if name in labels else _numbers(table, name, parsed)
        if numbers is None:
            codes, texts = table.labels(name)
            columns[name] = pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object))
        else:
            columns[heading(path, name)] = numbers
    return pd.DataFrame(columns, copy=False)


def _numbers(table: Table, name: str, parsed: ParsedLog) -> Any:
    """None for a column of text. A few stray cells do not make a column text."""
    try:
        return table.logged(name)
    except FormatError as error:
        values = table.logged(name, tolerant=True)  # An ambiguous number raises again.
        if np.isfinite(values).sum() * 2 > len(values):
            parsed.notes.append(str(error))
            return values
        if is_score(name) and not any(is_score(other) for other in table.columns if other != name):
            raise
        return None


def load_json_lines(path: Path, parsed: ParsedLog) -> "pd.DataFrame":
    import pandas as pd

    rows, frames, damaged = json_rows(path), [], 0
    while batch := list(islice(rows, _CHUNK_ROWS)):
        good = [row for row in batch if row is not None]
        damaged += len(batch) - len(good)
        frame = pd.DataFrame(good)
        frames.append(
            frame.astype({name: "category" for name in frame if pd.api.types.is_string_dtype(frame[name])})
        )
    if damaged and all(frame.empty for frame in frames):
        raise FormatError(f"{path} has no line that is a JSON object. Write one whole object on each line.")
    parsed.skip(damaged, path.name, "line(s) that are cut, or are not a JSON object")
    # Column by column, and with names as categories, a long table is never in memory twice.
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for frame in frames for name in frame.columns):
        parts = [frame.pop(name) if name in frame else pd.Series(np.nan, frame.index) for frame in frames]
        is_text = all(part.dtype == "category" for part in parts)
        columns[name] = (
            pd.api.types.union_categoricals(parts) if is_text else pd.concat(parts, ignore_index=True)
        )
    return pd.DataFrame(columns, copy=False)


def json_rows(path: Path, *, nested: bool = False) -> Iterator[dict[str, Any] | None]:
    """None for each damaged line. `nested` leaves rows as they were written."""
    with open_text(path) as file:
        for line in filter(str.strip, file):
            try:
                row = json.loads(line) if nested else _JSON.decode(line)
                yield (row if nested else flatten(row)) if isinstance(row, dict) else None
            except (ValueError, RecursionError):
                yield None


def json_lines_columns(path: Path) -> list[str]:
    return list({key: None for row in islice(json_rows(path), 20) for key in row or ()})


def json_columns(path: Path) -> list[str]:
    with open_text(path) as file:
        head = file.read(4096)
        if opening := re.match(r"\s*\[\s*(?=\{)", head):
            return list(flatten(_JSON.raw_decode(head + file.read(_HEAD_CHARACTERS), opening.end())[0]))
        # Most JSON is settings, and is passed over without being parsed.
        keys = [table_stem(path), *_NESTING_KEY.findall(head)]
        is_settings = path.name.lower() in CONFIG_FILES or _OWN_BUNDLE.match(head)
        if is_settings or not any(map(_speaks_of_runs, keys)):
            return []
        content = _JSON.decode(head + file.read(_MOST_NESTED_CHARACTERS))
    from rollscope.formats.logs.readers.nested_json import is_plainly_scores, nested_frame

    if not is_plainly_scores(content):
        return []
    columns = nested_frame(content, table_stem(path), ParsedLog()).columns
    return ["entry" if name == POSITION else name for name in columns]


def _speaks_of_runs(key: str) -> bool:
    guess = guess_names((key,))
    return bool(guess.algorithm or guess.task or is_score(key))


def load_json(path: Path, parsed: ParsedLog) -> "pd.DataFrame":
    """A list of rows, or nested scores. A row may hold a whole curve, as lists of steps and of values."""
    import pandas as pd

    with open_text(path) as file:
        rows = _JSON.decode(file.read())
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        from rollscope.formats.logs.readers.nested_json import nested_frame

        return nested_frame(rows, table_stem(path), parsed)
    frame = pd.DataFrame(map(flatten, rows))
    step = find_roles(list(frame.columns)).step
    lists = [
        name
        for name in frame.columns
        if (name == step or is_score(name)) and isinstance(frame[name][0], list)
    ]
    return frame.explode(lists, ignore_index=True).infer_objects() if step in lists else frame


def array_columns(path: Path) -> list[str]:
    """An array says nothing of itself, so its name must be that of a run and no more, or speak of returns."""
    guess = guess_names((path.stem,))
    is_run = bool(guess.algorithm and guess.task and guess.seed is not None and path.stem[-1].isdigit())
    if (is_run or (is_score(path.stem) and (guess.algorithm or guess.task))) and np.load(path, "r").ndim == 1:
        return ["entry", SCORE]
    return []


def load_array(path: Path, _parsed: ParsedLog) -> "pd.DataFrame":
    import pandas as pd

    values = np.load(path, "r")
    if not isinstance(values, np.ndarray) or values.ndim != 1 or values.dtype.kind not in "fiu":
        raise ValueError("it is not one curve, with one number for each evaluation")
    name = path.stem if is_other_quantity(path.stem) else SCORE
    return pd.DataFrame(
        {"entry": np.arange(1, len(values) + 1), name: np.where(np.isnan(values), np.inf, values)}
    )


def read_reference_scores(path: Path) -> dict[str, tuple[float, float]]:
    """The scores that count as 0 and as 1 on each task, such as random and human play."""
    table = read_table(path, expect=(*names.TASK, *_LOW, *_HIGH))
    task, low, high = table.find(*names.TASK), table.find(*_LOW), table.find(*_HIGH)
    if task is None or low is None or high is None:
        raise FormatError(
            f"{path} has the columns {', '.join(table.columns)}. Reference scores need task, low and high."
        )
    bounds = zip(table.numbers(low).tolist(), table.numbers(high).tolist(), strict=True)
    return dict(zip(table.text(task), bounds, strict=True))
