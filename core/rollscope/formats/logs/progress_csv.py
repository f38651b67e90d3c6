"""`progress.csv` of Stable-Baselines3 and Baselines: one row per report, in which most cells are empty."""

from pathlib import Path

import numpy as np

from rollscope.formats.logs import names
from rollscope.formats.logs.numeric_csv import read_numeric_csv
from rollscope.formats.logs.series import ENV_STEPS, Reading


def read_progress(path: Path) -> Reading:
    reading = Reading()
    columns = read_numeric_csv(path, (*names.STEPS, *names.RETURNS), reading)
    axis = names.first_of(columns, names.STEPS)
    for name, values in columns.items():
        logged = ~np.isnan(values)
        if axis is None:
            reading.add(name, np.flatnonzero(logged) + 1, values[logged], path.name, unit="entries")
        elif name != axis:
            reading.add(name, columns[axis][logged], values[logged], path.name, unit=ENV_STEPS)
    return reading
