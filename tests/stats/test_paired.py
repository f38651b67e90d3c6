import numpy as np
import pytest
from scipy import stats

from benchmarks.interval_coverage import false_leaders
from rollscope.stats.intervals import Estimate
from rollscope.stats.paired import (
    find_lead,
    judge_change,
    paired_difference,
    runs_are_ahead,
    unpaired_difference,
)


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


def test_two_equal_differences_prove_nothing_and_twenty_do():
    assert judge_change(paired_difference([0] * 2, [1] * 2)) == "not worse"
    assert judge_change(paired_difference([0] * 20, [1] * 20)) == "worse"


def test_the_unpaired_difference_is_welchs():
    first, second = [1.0, 4, 9, 11], [0.0, 1, 3]
    found = unpaired_difference(first, second)
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected)


def test_a_lead_is_taken_on_shared_seeds():
    # `lucky` has the higher mean only because it was cancelled before the hard starts.
    lead = find_lead({"lucky": {0: 90, 1: 81, 2: 70}, "whole": {0: 100, 1: 90, 2: 81, 3: 0, 4: 0}})
    assert (lead.top, lead.close, lead.gaps["lucky"].difference.value) == ("whole", [], 10)


@pytest.mark.parametrize("policies", [2, 8])
def test_equal_policies_seldom_yield_a_leader(policies):
    assert false_leaders(policies, 300) < 0.07


def test_many_episodes_do_not_make_up_for_runs_that_disagree():
    def runs(*means):
        return [{seed: mean + seed % 2 for seed in range(50)} for mean in means]

    assert runs_are_ahead(runs(10, 11, 12), runs(0, 1, 2))
    assert not runs_are_ahead(runs(-5, 11, 27), runs(0, 1, 2))


def test_five_equal_checkpoints_raise_few_false_alarms_together():
    returns = np.random.default_rng(0).normal(size=(1000, 6, 20))
    alarms = [
        any(judge_change(paired_difference(new, reference, comparisons=5)) == "worse" for new in others)
        for reference, *others in returns
    ]
    assert 0.005 < np.mean(alarms) < 0.035
