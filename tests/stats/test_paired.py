import numpy as np
import pytest
from scipy import stats

from rollscope.stats.intervals import Estimate
from rollscope.stats.paired import judge_change, paired_difference


def test_pairing_removes_the_start_states_spread():
    # The differences are -1, -2, -3: mean -2, standard error 1/√3, and t(2) = 4.3027.
    found = paired_difference([99, -502, 7], [100, -500, 10])
    assert (found.value, found.low, found.high) == pytest.approx((-2, -4.4841, 0.4841), abs=1e-4)


def test_it_equals_scipy_at_the_corrected_level():
    new, reference = np.random.default_rng(0).lognormal(size=(2, 12))
    found = paired_difference(new, reference, confidence=0.9, comparisons=4)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(new, reference).confidence_interval(0.975)
    )


@pytest.mark.parametrize(
    ("low", "high", "tolerance", "verdict"),
    [
        (-5, -1, 0, "worse"),
        (-5, -1, 1, "not worse"),
        (-5, 1, 0, "not worse"),
        (0, 0, 0, "not worse"),
        (1, 5, 9, "better"),
    ],
)
def test_the_verdict(low, high, tolerance, verdict):
    assert judge_change(Estimate((low + high) / 2, low, high, 20), tolerance) == verdict


def test_five_equal_checkpoints_raise_few_false_alarms_together():
    returns = np.random.default_rng(0).normal(size=(1000, 6, 20))
    alarms = [
        any(judge_change(paired_difference(new, reference, comparisons=5)) == "worse" for new in others)
        for reference, *others in returns
    ]
    assert 0.005 < np.mean(alarms) < 0.035
