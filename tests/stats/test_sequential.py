import numpy as np
import pytest
from scipy import stats

from benchmarks.stopping import FIELDS, PAIRS, race_fields, stop_pairs
from rollscope.stats.intervals import RATE, Range
from rollscope.stats.racing import Rounds
from rollscope.stats.sequential import guarded_mean, is_decided, paired_change

BEYOND_THE_GUARD = "1, 1% score -99, against always 0"


def test_a_rate_gets_clopper_and_pearsons_interval_at_its_share_of_the_risk():
    found = guarded_mean([1] * 18 + [0] * 2, looks=5, within=RATE)
    assert found.low == pytest.approx(stats.binomtest(18, 20).proportion_ci(0.99).low)


def test_equal_differences_do_not_prove_equality():
    found = paired_change([500] * 20, [500] * 20, looks=5, within=Range(1, 500, (500,)))
    assert found.high == pytest.approx(499 * (1 - 0.005 ** (1 / 20))) == -found.low
    assert paired_change([0] * 20, [0] * 20).low is None


@pytest.mark.parametrize(("flips", "is_clear"), [(5, False), (6, True)])
def test_a_paired_rate_is_judged_as_by_the_sign_test(flips, is_clear):
    assert is_decided(paired_change([1] * flips + [0] * (20 - flips), [0] * 20, within=RATE)) == is_clear


@pytest.mark.parametrize("name", [name for name in PAIRS if name != BEYOND_THE_GUARD])
def test_false_verdicts_stay_under_5_percent_where_peeking_does_not(name):
    found = stop_pairs(name, trials=100, cap=260)
    assert max(found.false_verdicts, found.missed) <= 0.05 < found.peeking


@pytest.mark.parametrize("name", FIELDS)
def test_a_race_seldom_calls_the_best_worse_and_saves_episodes(name):
    found = race_fields(name, trials=20, count=30)
    assert found.false_verdicts <= 0.05 and found.saving > 1.2


def test_of_many_that_tie_most_are_set_aside_and_the_last_leads():
    rounds = Rounds(list(range(40)), 200, Range(1, 500, (500,)))
    for look in rounds.looks:
        rounds.judge(look, dict.fromkeys(rounds.running, np.full(look, 500.0)))
    assert rounds.running == [36, 37, 38, 39] and rounds.placings[39].outcome == "winner"
    assert {rounds.placings[name].outcome for name in range(36)} == {"set aside"}
