"""Interval estimates beside rliable's, on 10 runs x 26 tasks, with the same number of resamples.

rliable needs pandas 2, so it runs in an environment of its own: set RLIABLE_PYTHON to that interpreter.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable
from statistics import median
from typing import get_args

import numpy as np

from rollscope.stats.aggregates import RESAMPLES, estimate, resample_indices
from rollscope.stats.duels import probability_of_improvement
from rollscope.stats.methods import IntervalMethod, Statistic

_IMPROVEMENT_RESAMPLES = 500  # rliable takes about 25 ms for each.
_RLIABLE = """
import json, sys, time
import numpy as np
from rliable import library, metrics

x, y, resamples = json.load(sys.stdin)
x, y = np.array(x), np.array(y)
four = [getattr(metrics, f"aggregate_{name}") for name in ("iqm", "mean", "median", "optimality_gap")]
results = []
for scores, function, reps in (
    (x, lambda scores: np.array([each(scores) for each in four]), resamples[0]),
    ((x, y), metrics.probability_of_improvement, resamples[1]),
):
    start = time.process_time()
    points, _ = library.get_interval_estimates({"": scores}, function, reps=reps)
    results.append((time.process_time() - start, np.ravel(points[""]).tolist()))
print(json.dumps(results))
"""


def main() -> None:
    if not (python := os.environ.get("RLIABLE_PYTHON")):
        raise SystemExit("Set RLIABLE_PYTHON to an interpreter that has: pip install rliable 'pandas<3'")
    x, y = np.random.default_rng(0).lognormal(-0.5, 1, (2, 10, 26))
    request = json.dumps([x.tolist(), y.tolist(), (RESAMPLES, _IMPROVEMENT_RESAMPLES)])
    answer = subprocess.run(
        [python, "-c", _RLIABLE], input=request, stdout=subprocess.PIPE, text=True, check=True
    )

    def aggregates(method: IntervalMethod) -> list[float]:
        return [estimate(list(x.T), statistic, method=method).value for statistic in get_args(Statistic)]

    def improvement(method: IntervalMethod) -> list[float]:
        found = probability_of_improvement(
            list(x.T), list(y.T), method=method, resamples=_IMPROVEMENT_RESAMPLES
        )
        return [found.value]

    print("| estimate | method | rliable | Rollscope | ratio | target | largest difference in value |")
    print("|---" * 7 + "|")
    cases = (("four aggregates", aggregates, 10), ("probability of improvement", improvement, 100))
    for (name, function, target), (theirs, values) in zip(cases, json.loads(answer.stdout), strict=True):
        for method in ("percentile", "t"):
            ours = median(_seconds(function, method) for _ in range(7))
            gap = np.abs(np.subtract(function(method), values)).max()
            times = f"{theirs:.2f} s | {ours * 1e3:.1f} ms | {theirs / ours:,.0f}x"
            print(f"| {name} | {method} | {times} | {target}x | {gap:.0e} |")


def _seconds(function: Callable[[IntervalMethod], object], method: IntervalMethod) -> float:
    resample_indices.cache_clear()  # Drawing the resamples is part of the cost.
    start = time.process_time()
    function(method)
    return time.process_time() - start


if __name__ == "__main__":
    main()
