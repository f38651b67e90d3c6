import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.interval_coverage import simulate
from rollscope.stats.aggregates import estimate, performance_profile, point_estimate
from rollscope.stats.duels import probability_of_improvement
from rollscope.stats.intervals import mean_interval

# Skewed, shape (runs, tasks), with ties between the two. The values below are rliable 1.2.0's for these
# arrays: metrics.aggregate_*, metrics.probability_of_improvement, library.create_performance_profile,
# and library.get_interval_estimates with 20,000 resamples (2,000 for the probability).
X = np.round((np.arange(28).reshape(7, 4) * 37 % 29 / 14) ** 3 * [1, 0.5, 2, 0.1], 3)
Y = np.round((np.arange(20).reshape(5, 4) * 11 % 23 / 12) ** 2, 3)
Y[0] = X[0]


@pytest.mark.parametrize(
    ("statistic", "recorded"),
    [
        ("iqm", 0.6365),
        ("mean", 2.054642857142857),
        ("median", 0.9249285714285713),
        ("optimality_gap", 0.4941428571428572),
    ],
)
def test_point_estimates_equal_rliables(statistic, recorded):
    assert point_estimate(list(X.T), statistic) == pytest.approx(recorded, rel=1e-12)


@pytest.mark.parametrize(("statistic", "recorded"), [("iqm", (0.2394, 1.2381)), ("mean", (1.0661, 3.1548))])
def test_percentile_intervals_agree_with_rliables(statistic, recorded):
    found = estimate(list(X.T), statistic, method="percentile", resamples=20_000)
    assert (found.low, found.high) == pytest.approx(recorded, abs=0.04)


def test_improvement_and_profile_equal_rliables():
    found = probability_of_improvement(list(X.T), list(Y.T), method="percentile")
    assert found.value == pytest.approx(0.5214285714285715, rel=1e-12)
    assert (found.low, found.high) == pytest.approx((0.3714, 0.6679), abs=0.015)
    profile = performance_profile(list(X.T), np.array([0, 0.5, 2]))
    assert profile.value == pytest.approx([0.92857143, 0.5, 0.28571429])


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=15))
def test_one_task_matches_scipy_and_student(scores):
    task = [np.array(scores)]
    assert point_estimate(task, "iqm") == pytest.approx(stats.trim_mean(scores, 0.25), abs=1e-6)
    assert point_estimate(task, "median") == pytest.approx(np.median(scores))
    assert estimate(task, "mean").high == pytest.approx(mean_interval(scores).high, abs=1e-6)


def test_a_task_with_more_seeds_does_not_count_for_more():
    few, many = np.zeros(2), np.ones(10)
    assert point_estimate([few, many], "iqm") == pytest.approx(0.5)
    assert point_estimate([few, many], "mean") == 0.5


def test_differences_between_tasks_do_not_widen_the_interval():
    seeds = np.array([1.0, 2, 3, 5, 9])
    near, far = (estimate([seeds, seeds + shift], "mean") for shift in (0, 1000))
    assert far.high - far.low == pytest.approx(near.high - near.low)


def test_a_single_seed_on_any_task_gives_no_interval():
    strata = [np.array([1.0, 2, 3]), np.array([4.0])]
    assert estimate(strata).low is None
    assert probability_of_improvement(strata, strata).low is None


def test_one_resampling_seed_gives_one_interval_in_any_order():
    assert estimate(list(X.T)) == estimate(list(X[::-1].T)) != estimate(list(X.T), seed=1)


def test_standard_error_and_spread_bars():
    task = [np.array([2.0, 4, 4, 5, 10])]
    assert estimate(task, "mean", method="stderr").high == pytest.approx(5 + 3 / 5**0.5)
    spread = estimate(task, "mean", method="spread")
    assert (spread.low, spread.high) == pytest.approx((2.8, 8))


def test_a_clean_sweep_by_few_seeds_is_not_certainty():
    found = probability_of_improvement([np.array([3.0, 4])], [np.array([1.0, 2])])
    assert found.value == found.high == 1
    assert found.low < 0.5


@pytest.mark.parametrize("trials", [2_000, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("distribution", "least"), [("normal", 0.92), ("log-normal", 0.90)])
@pytest.mark.parametrize(("statistic", "widest"), [("mean", 1.15), ("iqm", 1.5)])
def test_intervals_cover_at_five_seeds(distribution, least, statistic, widest, trials):
    found = simulate(distribution, statistic, "t", seeds=5, trials=trials)
    assert found.covered >= least
    assert found.width <= widest


def test_improvement_intervals_cover_at_five_seeds():
    rng, truth = np.random.default_rng(0), stats.norm.cdf(1 / 2**0.5)
    found = [probability_of_improvement([rng.normal(1, 1, 5)], [rng.normal(0, 1, 5)]) for _ in range(1000)]
    assert np.mean([each.low <= truth <= each.high for each in found]) > 0.93
