import numpy as np
import pytest
from scipy import stats

from rollscope.stats.intervals import UNBOUNDED, return_range
from rollscope.stats.paired import judge_against_mean, judge_agreement

TOO_FEW = "too few episodes to tell"


@pytest.mark.parametrize("within", [UNBOUNDED, return_range("Pendulum-v1")])
@pytest.mark.parametrize("fresh", [[-150] * 18 + [-1320] * 2, [-130, -404], [-267]])
def test_a_wide_interval_is_no_match(fresh, within):
    assert judge_agreement(fresh, [-2, -120, -130, -170, -238], within) == TOO_FEW


@pytest.mark.parametrize(
    ("fresh", "verdict"),
    [([490] * 20, "matches"), ([470] * 20, "differs"), ([500], TOO_FEW), ([500, 20] * 10, TOO_FEW)],
)
def test_against_a_steady_log(fresh, verdict):
    assert judge_agreement(fresh, [500] * 5) == verdict


def test_scores_differ_from_where_the_t_test_reaches_one_percent():
    fresh, logged = np.array([-3.0, 0, 1, 2]), np.array([-1.0, 0, 1])
    for shift in np.arange(4, 7, 0.1):
        expected = "differs" if stats.ttest_ind(fresh + shift, logged).pvalue < 0.01 else TOO_FEW
        assert judge_agreement(fresh + shift, logged) == expected


def test_a_loss_of_a_third_seldom_matches_at_any_noise():
    rng = np.random.default_rng(0)
    for noise in (5, 20, 50, 200):
        verdicts = [judge_agreement(rng.normal(67, noise, 20), rng.normal(100, noise, 5)) for _ in range(200)]
        assert verdicts.count("matches") <= 6


@pytest.mark.parametrize(
    ("logged", "verdict"), [(105, "matches"), (150, "too few episodes to tell"), (500, "differs")]
)
def test_a_logged_mean_may_be_of_one_episode_so_only_a_wide_gap_differs(logged, verdict):
    assert judge_against_mean([70, 130] * 10, logged) == verdict
