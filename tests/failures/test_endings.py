"""What counts as failure, on made-up episodes of envs that are not known by name."""

from collections import Counter

import numpy as np
import pytest

from rollscope.episode import Episode
from rollscope.failures.endings import Judge
from rollscope.failures.options import FailureOptions
from rollscope.failures.parting import find_parting


def episode(length, pay, last=None, *, limit=100, end=0.0, **more):
    rewards = np.append(
        np.broadcast_to(pay, length)[:-1], np.broadcast_to(pay, length)[-1] if last is None else last
    )
    more = {"terminated": length < limit, "observations": np.linspace([0.0], [end], length + 1)} | more
    return Episode(actions=np.zeros(length), rewards=rewards, **more)


def judge_of(episodes, has_time_limit=True, **options):
    scores = [one.true_return for one in episodes]
    about = {"known": None, "names": lambda: ["x"], "has_time_limit": has_time_limit}
    return Judge(episodes, scores, **about, options=FailureOptions(**options))


def failures(episodes, **options):
    judge = judge_of(episodes, **options)
    return Counter(end.said_of(2) for one in episodes if (end := judge(one, one.true_return)).failed)


EARLY = range(40, 60)
CASES = {
    "as in Hopper": ([*(episode(n, 1) for n in EARLY), *[episode(100, 1)] * 5], {"end early": 20}),
    "all fall": ([episode(n, 1) for n in EARLY], {"end early": 20}),
    "as in MountainCar": (
        [*(episode(n, -1) for n in EARLY), *[episode(100, -1)] * 5],
        {"run out of time": 5},
    ),
    "all arrive": ([episode(n, -1) for n in EARLY], {}),
    "as in LunarLander": (
        [*(episode(n, 1, 100 if n % 4 else -100) for n in EARLY), episode(100, 0.5)],
        {"end with a penalty": 5, "run out of time": 1},
    ),
    "as in BipedalWalker": (
        [*(episode(n, 300 / n - 0.01) for n in EARLY), episode(30, 5, -100), episode(100, 1)],
        {"end with a penalty": 1, "run out of time": 1},
    ),
    "as in FrozenLake": ([episode(n, 0, n % 2) for n in EARLY], {"end early": 10}),
    "a time limit reported as termination": ([episode(100, 1, terminated=True)] * 9, {}),
    "the same, with falls": ([*[episode(100, 1, terminated=True)] * 9, episode(9, 1)], {"end early": 1}),
    "the flag outranks the return": (
        [*(episode(n, 1, success=True) for n in EARLY), episode(100, 1)],
        {"run out of time": 1},
    ),
    "outliers": (
        [*(episode(100, 1 + n / 1000) for n in EARLY), episode(100, 0.2), episode(100, 0.3)],
        {"run to the end but score under 50": 2},
    ),
    "to either side": (
        [episode(100, 1), *(episode(n, 1, end=(-1) ** n * n) for n in EARLY)],
        {"end early at x above 0": 10, "end early at x below 0": 10},
    ),
    "one episode": ([episode(50, 1)], {}),
    "one step each": ([episode(1, 1)] * 5, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_an_ending_is_judged_by_the_evidence(case):
    episodes, expected = CASES[case]
    assert failures(episodes) == expected


def test_a_game_without_a_time_limit_has_to_end():
    assert not failures([episode(n, 1) for n in EARLY], has_time_limit=False)


def test_the_users_limit_outranks_the_evidence():
    assert sum(failures([episode(n, -1) for n in EARLY], fail_below=-56.5).values()) == 3


def test_a_new_kind_of_ending_is_judged_by_the_old_returns():
    judge = judge_of([episode(n, 1) for n in EARLY])
    assert [judge(one, 0).failed for one in (episode(100, 1), episode(100, 0.1))] == [False, True]


@pytest.mark.parametrize("count", [20, 100])
@pytest.mark.parametrize("mean", [0, 3])
def test_one_hump_of_returns_is_rarely_cut(count, mean):
    rng = np.random.default_rng(0)
    samples = [[episode(2, pay, limit=2) for pay in rng.normal(mean, 1, count)] for _ in range(40)]
    assert sum(bool(failures(sample)) for sample in samples) <= 2


def test_a_gait_that_is_only_out_of_phase_has_not_left_the_good_ones():
    rng = np.random.default_rng(0)

    def gait(speed, trips_at=np.inf):
        steps = np.arange(201)
        size = 1 + np.maximum(steps - trips_at, 0) / 5
        seen = size * [np.cos(speed * steps), np.sin(speed * steps)] + rng.normal(0, 0.01, (2, 201))
        return episode(200, 1, observations=seen.T)

    good = [gait(speed) for speed in rng.uniform(0.29, 0.31, 20)]
    assert find_parting(gait(0.4, trips_at=150), good).step == 151
    assert find_parting(gait(0.4), good) is None


def test_without_observations_it_leaves_them_where_it_falls_behind():
    stalling = episode(100, np.arange(100) < 70, observations=None)
    assert find_parting(stalling, [episode(100, 1, observations=None)] * 5).step == 70
