"""`progress.csv` of Stable-Baselines3 and Baselines, and Spinning Up's `progress.txt`: a row per report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.logs.series import ParsedLog, counts_per_row
from rollscope.formats.tables import read_header, read_numbers

_EXPECTED = frozenset((*names.STEPS, *names.ITERATIONS, *names.RETURNS))


def is_progress(path: Path) -> bool:
    """People also keep notes in a `progress.txt`."""
    try:
        header = read_header(path, _EXPECTED) if path.suffix.lower() == ".txt" else None
    except FormatError:
        return False
    return header is None or (len(header) > 1 and names.first_of(header, _EXPECTED) is not None)


def read_progress(paths: Sequence[Path]) -> ParsedLog:
    parsed = ParsedLog()
    for path in reversed(paths):
        columns, damaged = read_numbers(path, _EXPECTED)
        parsed.skip(damaged, path.name, "cut or garbled row(s)")
        axis, unit = names.find_axis(columns)
        counter, counted = names.find_counter(columns)
        if axis and counter and counts_per_row(columns[axis], columns[counter], counted):
            axis, unit = counter, counted
        for name, values in columns.items():
            if name != axis:
                steps = np.arange(1, len(values) + 1) if axis is None else columns[axis]
                parsed.add(name, steps, values, path.name, unit or "entries", blanks=True)
    return parsed
