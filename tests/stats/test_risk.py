import numpy as np
import pytest

from rollscope.errors import UsageError
from rollscope.stats.risk import Risk, risk


def test_var_is_the_sample_at_the_floor_and_cvar_the_mean_before_it():
    samples = np.array([100, -20, 3, 1, 0, 7, 5, 9, 8, 6])
    assert risk(samples, 0.25) == Risk(mean=11.9, var=1, cvar=-10, n=10)


def test_an_empty_tail_gives_the_worst_sample_not_nan():
    assert risk(np.array([4, 2, 9]), 0.05) == Risk(mean=5, var=2, cvar=2, n=3)


def test_rounding_does_not_shift_the_index():
    assert risk(np.arange(100), 0.29).var == 29


@pytest.mark.parametrize("alpha", [0, 1, -0.1, 5, float("nan")])
def test_alpha_outside_the_unit_interval_is_refused(alpha):
    with pytest.raises(UsageError, match="α"):
        risk(np.arange(3), alpha)
