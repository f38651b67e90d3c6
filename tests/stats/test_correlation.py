import numpy as np
import pytest
from scipy import stats

from rollscope.stats.correlation import kendall, partial_spearman, pearson, ranks, spearman


def test_hand_computed_values_differ_between_the_three():
    x, y = np.array([1, 2, 3, 4]), np.array([1, 3, 2, 10])
    assert spearman(x, y).value == pytest.approx(0.8)
    assert kendall(x, y).value == pytest.approx(4 / 6)
    assert pearson(x, y).value == pytest.approx(13 / (5 * 50) ** 0.5)


def test_ties_and_pearsons_interval_agree_with_scipy():
    rng = np.random.default_rng(0)
    x = rng.integers(5, size=40)
    y = x + rng.integers(6, size=40)
    assert np.array_equal(ranks(x), stats.rankdata(x))
    assert spearman(x, y).value == pytest.approx(stats.spearmanr(x, y).statistic)
    found = pearson(x, y)
    assert (found.low, found.high) == pytest.approx(tuple(stats.pearsonr(x, y).confidence_interval()))


@pytest.mark.parametrize(
    ("correlate", "truth"),
    [(pearson, 0.6), (spearman, 6 / np.pi * np.arcsin(0.3)), (kendall, 2 / np.pi * np.arcsin(0.6))],
)
def test_intervals_cover_the_truth_about_95_times_in_100(correlate, truth):
    draws = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], size=(400, 30))
    covered = [found.low <= truth <= found.high for found in (correlate(*draw.T) for draw in draws)]
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("correlate", [pearson, spearman, kendall])
@pytest.mark.parametrize("y", [[0.5] * 4, [np.nan] * 4, [1, 2, np.nan, np.nan], [0.3, 0.1 + 0.2, 0.3, 0.3]])
def test_constant_or_missing_values_are_undefined_not_zero(correlate, y):
    found = correlate(np.arange(4), np.array(y))
    assert (found.value, str(found)) == (None, "undefined")


def test_a_nearly_perfect_pearson_keeps_its_own_interval():
    x, y = np.arange(6.0), np.array([0, 1.01, 2, 3.02, 4, 5])
    assert pearson(x, y).low == pytest.approx(stats.pearsonr(x, y).confidence_interval().low)


def test_a_few_perfect_points_do_not_claim_certainty():
    found = spearman(np.arange(5), np.arange(5))
    assert found.high == pytest.approx(1)
    assert found.low < 0.5


def test_partial_correlation_is_that_of_the_rank_residuals():
    rng = np.random.default_rng(2)
    control = rng.normal(size=200)
    x, y = control + 0.3 * rng.normal(size=(2, 200))
    residuals = [
        ranks(v) - np.polyval(np.polyfit(ranks(control), ranks(v), 1), ranks(control)) for v in (x, y)
    ]
    found = partial_spearman(x, y, control)
    assert found.value == pytest.approx(np.corrcoef(*residuals)[0, 1])
    assert found.value < 0.3 < 0.85 < spearman(x, y).value
    assert partial_spearman(x, y, np.ones(200)) == spearman(x, y)
    assert partial_spearman(x, y, y).value is None
