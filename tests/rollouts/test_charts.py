import numpy as np

from rollscope.rollouts.charts import PolicyReturns, returns_by_policy
from rollscope.stats.intervals import mean_interval


def test_many_episodes_are_thinned_by_rank_and_each_dot_is_still_its_episode():
    returns = np.random.default_rng(0).exponential(size=20_000).tolist()
    seeds = list(range(5, 20_005))
    policy = PolicyReturns(
        id="a",
        name="a",
        series="a",
        run=None,
        step=None,
        logged=None,
        seeds=seeds,
        returns=returns,
        capped=[False] * len(seeds),
        mean=mean_interval(returns),
    )
    dots, ring, note, *_ = returns_by_policy([policy], marked=[("a", 77)]).data
    assert note.name == "300 of 20,000 drawn" and len(dots.x) == 300
    assert list(dots.x) == [returns[seed - 5] for _, seed in dots.customdata]
    assert (min(dots.x), max(dots.x)) == (min(returns), max(returns))
    assert abs(np.median(dots.x) - np.median(returns)) < 0.01
    assert list(ring.x) == [returns[72]]
