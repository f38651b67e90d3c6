import pytest

from rollscope.errors import UsageError
from rollscope.stats.intervals import Estimate, mean_interval


def test_students_interval_matches_the_table():
    found = mean_interval([2, 4, 4, 5, 10])  # Mean 5, standard deviation 3, t(4) = 2.7764.
    assert (found.value, found.n) == (5, 5)
    assert found.high - 5 == pytest.approx(5 - found.low) == pytest.approx(2.7764 * 3 / 5**0.5, abs=1e-3)


def test_one_value_gets_no_interval():
    assert mean_interval([7]) == Estimate(7, None, None, 1)


def test_no_values_is_an_error_and_not_zero():
    with pytest.raises(UsageError, match="no values"):
        mean_interval([])
