"""Intervals stay within the possible scores, and still hold the truth."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from benchmarks.interval_coverage import correlation_coverage, simulate
from rollscope.stats.aggregates import estimate
from rollscope.stats.correlation import spearman
from rollscope.stats.intervals import RATE, UNBOUNDED, mean_interval, return_range, student_interval

CART_POLE = return_range("CartPole-v1")


@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1", "FrozenLake-v1"]
)
def test_a_range_has_the_envs_own_limit_and_holds_its_returns(env_id):
    env, possible = gym.make(env_id), return_range(env_id)
    assert possible == return_range(env_id, steps=env.spec.max_episode_steps)
    env.reset(seed=0)
    env.action_space.seed(0)
    total, over = 0.0, False
    while not over:
        _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        total, over = total + reward, terminated or truncated
    assert possible.low <= total <= possible.high


def test_a_range_is_dropped_where_the_reward_may_have_changed():
    assert return_range("CartPole-v1", ["sutton_barto_reward"]) == return_range("MyCartPole-v1") == UNBOUNDED
    assert mean_interval([400, 600, 700], within=CART_POLE).high > 700


@pytest.mark.parametrize("successes", [0, 1, 19, 20])
def test_a_rate_gets_at_least_clopper_and_pearsons_interval(successes):
    found = mean_interval([1] * successes + [0] * (20 - successes), within=RATE)
    exact = stats.binomtest(successes, 20).proportion_ci()
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high), abs=0.002)


def test_equal_scores_are_no_certainty():
    # Twenty successes leave open a failure rate of 1 - 0.025 ** (1 / 20).
    assert mean_interval([500] * 20, within=CART_POLE).low == pytest.approx(1 + 499 * 0.025 ** (1 / 20))
    assert mean_interval([500] * 19 + [499], within=CART_POLE).low < 420
    assert mean_interval([7] * 20).low is None
    assert estimate([np.full(5, 7.0)]).low is None


@pytest.mark.parametrize("statistic", ["iqm", "mean", "median"])
@pytest.mark.parametrize("tasks", [1, 2])
def test_no_interval_over_seeds_leaves_the_range(statistic, tasks):
    scores = [np.array([500.0, 500, 480, 300, 120])] * tasks
    found = estimate(scores, statistic, within=[CART_POLE] * tasks)
    assert 1 <= found.low < found.value < found.high <= 500


def test_skew_stretches_the_long_side():
    scores = [-100] * 10 + [-120] * 9 + [-1500]
    found, student = mean_interval(scores), student_interval(scores)
    assert found.low < student.low - 50 and found.high == student.high


@pytest.mark.parametrize(
    ("law", "count"), [("500, or 10% fail", 20), ("at a ceiling", 5), ("log-normal", 20)]
)
def test_coverage_holds_where_students_does_not(law, count):
    found = simulate(law, "mean", "t", seeds=count, trials=400)
    assert found.covered > max(0.93, found.student_covered)


def test_a_policys_episodes_count_as_a_cluster():
    assert (
        correlation_coverage(8, 150, clustered=False)
        < 0.7
        < 0.92
        < correlation_coverage(8, 150, clustered=True)
    )
    # Episodes that only repeat their policy's score add nothing.
    x, y = np.array([1.0, 2, 3, 5, 4, 6]), np.arange(6.0)
    repeated = spearman(np.repeat(x, 9), np.repeat(y, 9), clusters=np.repeat(y, 9))
    assert (repeated.low, repeated.high) == pytest.approx((spearman(x, y).low, spearman(x, y).high))
