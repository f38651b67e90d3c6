"""Turns one run's learning curve into one score."""

from collections.abc import Callable

import numpy as np

from rollscope.formats.logs.series import Floats

DEFAULT_AGGREGATE = "mean_on_last_20_percents"


def _area_under_curve(steps: Floats, values: Floats) -> float:
    """The trapezoid area over the span of steps: the curve's mean height, in the metric's own units."""
    span = steps[-1] - steps[0]
    return float(np.trapezoid(values, steps) / span if span else values.mean())


AGGREGATES: dict[str, Callable[[Floats, Floats], float]] = {
    DEFAULT_AGGREGATE: lambda _, values: float(values[int(0.8 * len(values)) :].mean()),
    "last": lambda _, values: float(values[-1]),
    "max": lambda _, values: float(values.max()),
    "min": lambda _, values: float(values.min()),
    "avg": lambda _, values: float(values.mean()),
    "auc": _area_under_curve,
}
AGGREGATE_NAMES = {
    DEFAULT_AGGREGATE: "mean of the last 20%",
    "last": "last value",
    "max": "highest value",
    "min": "lowest value",
    "avg": "mean",
    "auc": "area under the curve",
}
