"""How often nominal 95% intervals hold the truth at a few seeds, and how wide they are."""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy import stats

from rollscope.stats.aggregates import IntervalMethod, Statistic, estimate
from rollscope.stats.intervals import t_quantile

DISTRIBUTIONS = {"normal": stats.norm(), "log-normal": stats.lognorm(0.5)}


@dataclass(frozen=True, kw_only=True)
class Coverage:
    covered: float
    width: float
    """The mean width, as a multiple of the mean width of Student's interval for the mean."""


def simulate(
    distribution: str,
    statistic: Statistic,
    method: IntervalMethod,
    *,
    seeds: int,
    tasks: int = 1,
    trials: int,
) -> Coverage:
    law = DISTRIBUTIONS[distribution]
    quartiles = law.ppf([0.25, 0.75])
    truth = (
        law.expect(lb=quartiles[0], ub=quartiles[1], conditional=True) if statistic == "iqm" else law.mean()
    )
    samples = law.rvs((trials, tasks, seeds), random_state=np.random.default_rng(0))
    found = [estimate(list(sample), statistic, method=method) for sample in samples]
    low, high = np.array([(each.low, each.high) for each in found]).T
    runs = tasks * seeds
    student = 2 * t_quantile(0.95, runs - 1) * samples.std(axis=(1, 2), ddof=1) / np.sqrt(runs)
    covered = ((low <= truth) & (truth <= high)).mean()
    return Coverage(covered=float(covered), width=float((high - low).mean() / student.mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[5])
    parser.add_argument("--tasks", type=int, default=1)
    parser.add_argument("--trials", type=int, default=10_000)
    arguments = parser.parse_args()
    statistics: tuple[Statistic, ...] = ("mean", "iqm")
    methods: tuple[IntervalMethod, ...] = ("t", "percentile")
    print("| seeds | tasks | scores | statistic | `t` covers | width | `percentile` covers | width |")
    print("|---" * 8 + "|")
    for seeds in arguments.seeds:
        for distribution in DISTRIBUTIONS:
            for statistic in statistics:
                sizes = {"seeds": seeds, "tasks": arguments.tasks, "trials": arguments.trials}
                results = [simulate(distribution, statistic, method, **sizes) for method in methods]
                cells = " | ".join(f"{each.covered:.1%} | {each.width:.2f}x" for each in results)
                print(f"| {seeds} | {arguments.tasks} | {distribution} | {statistic} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
