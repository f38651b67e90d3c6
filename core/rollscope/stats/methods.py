"""The names of the statistics and intervals over seeds. Options import these, so NumPy stays out."""

from typing import Literal

Statistic = Literal["iqm", "mean", "median", "optimality_gap"]
IntervalMethod = Literal["t", "percentile", "stderr", "spread"]
