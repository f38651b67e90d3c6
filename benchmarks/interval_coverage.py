"""How often nominal 95% intervals hold the truth, and how wide they are."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from rollscope.formats.logs.series import Floats
from rollscope.stats.aggregates import estimate
from rollscope.stats.correlation import spearman
from rollscope.stats.intervals import RATE, UNBOUNDED, Estimate, Range, return_range, student_interval
from rollscope.stats.methods import IntervalMethod, Statistic
from rollscope.stats.paired import find_lead

Shape = tuple[int, ...]
_CART_POLE = return_range("CartPole-v1")


@dataclass(frozen=True)
class Law:
    draw: Callable[[np.random.Generator, Shape], Floats]
    within: Range = UNBOUNDED


def _mixed(rng: np.random.Generator, shape: Shape, share: float, bad: Floats, good: Floats | float) -> Floats:
    return np.where(rng.random(shape) < share, bad, good)


LAWS = {
    "normal": Law(lambda rng, shape: rng.normal(size=shape)),
    "log-normal": Law(lambda rng, shape: rng.lognormal(0, 0.5, shape)),
    "skewed, bounded": Law(
        lambda rng, shape: -rng.gamma(2, 80, shape).clip(max=3000), return_range("Pendulum-v1")
    ),
    "at a ceiling": Law(lambda rng, shape: rng.normal(520, 100, shape).clip(10, 500), _CART_POLE),
    "500, or 10% fail": Law(
        lambda rng, shape: _mixed(rng, shape, 0.1, rng.uniform(20, 200, shape), 500), _CART_POLE
    ),
    "90% success": Law(lambda rng, shape: _mixed(rng, shape, 0.1, np.zeros(shape), 1), RATE),
    "two peaks, no bounds": Law(
        lambda rng, shape: _mixed(rng, shape, 0.3, np.full(shape, -100.0), 250) + rng.normal(0, 25, shape)
    ),
}


@dataclass(frozen=True, kw_only=True)
class Coverage:
    covered: float
    """A sample that gets no interval counts as a miss."""
    width: float
    """The mean width, as a multiple of the mean width of Student's interval for the mean."""
    student_covered: float


def simulate(
    law: str, statistic: Statistic, method: IntervalMethod, *, seeds: int, tasks: int = 1, trials: int
) -> Coverage:
    rng, draw, within = np.random.default_rng(0), LAWS[law].draw, [LAWS[law].within] * tasks
    population = draw(rng, (1_000_000,))
    truth = stats.trim_mean(population, 0.25) if statistic == "iqm" else population.mean()
    samples = draw(rng, (trials, tasks, seeds))
    found = _ends([estimate(list(sample), statistic, method=method, within=within) for sample in samples])
    student = _ends([student_interval(sample) for sample in samples])
    return Coverage(
        covered=_share_holding(found, truth),
        width=float(np.nanmean(np.diff(found)) / np.diff(student).mean()),
        student_covered=_share_holding(student, population.mean()),
    )


def false_leaders(policies: int, trials: int) -> float:
    """How often one of several equal policies is said to lead, on 20 skewed episodes."""
    returns = LAWS["skewed, bounded"].draw(np.random.default_rng(0), (trials, policies, 20))
    leads = (find_lead(dict(enumerate(dict(enumerate(row)) for row in table))) for table in returns)
    return sum(not lead.close for lead in leads) / trials


def correlation_coverage(policies: int, trials: int, *, clustered: bool) -> float:
    """For 20 episodes each, where 70% of the variance lies between policies. No interval is no miss."""
    rng, covariance = np.random.default_rng(0), [[1, 0.8], [0.8, 1]]
    truth, clusters = 6 / np.pi * np.arcsin(0.4), np.repeat(np.arange(policies), 20)
    held = 0
    for _ in range(trials):
        between, within = (rng.multivariate_normal([0, 0], covariance, n) for n in (policies, len(clusters)))
        x, y = (0.7**0.5 * between[clusters] + 0.3**0.5 * within).T
        found = spearman(x, y, clusters=clusters if clustered else None)
        held += found.low is None or found.high is None or found.low <= truth <= found.high
    return held / trials


def _ends(estimates: list[Estimate]) -> Floats:
    return np.array([(each.low, each.high) for each in estimates], dtype=float)


def _share_holding(ends: Floats, truth: float) -> float:
    return float(((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 5, 10, 20])
    parser.add_argument("--tasks", type=int, default=1)
    parser.add_argument("--interval", default="t")
    parser.add_argument("--trials", type=int, default=2_000)
    arguments = parser.parse_args()
    method, trials = arguments.interval, arguments.trials
    print("| scores | n | plain Student | mean | width | IQM | width |\n" + "|---" * 7 + "|")
    for law in LAWS:
        for seeds in arguments.seeds:
            mean = simulate(law, "mean", method, seeds=seeds, tasks=arguments.tasks, trials=trials)
            iqm = simulate(law, "iqm", method, seeds=seeds, tasks=arguments.tasks, trials=trials)
            cells = " | ".join(f"{each.covered:.1%} | {each.width:.2f}x" for each in (mean, iqm))
            print(f"| {law} | {seeds} | {mean.student_covered:.1%} | {cells} |", flush=True)
    if arguments.tasks > 1 or method != "t":
        return
    print("\n| policies | false leaders | Spearman, by episode | by cluster |\n" + "|---" * 4 + "|")
    for policies in (2, 5, 20):
        covered = (correlation_coverage(policies, trials, clustered=way) for way in (False, True))
        print(
            f"| {policies} | "
            + " | ".join(f"{x:.1%}" for x in (false_leaders(policies, trials), *covered))
            + " |"
        )


if __name__ == "__main__":
    main()
