import numpy as np
import pytest
from scipy.stats import fisher_exact

from rollscope.failures.starts import Tally, find_rule, meets

REGIONS = {
    "edge": (lambda x: x[:, 3] > 0.7, 1),
    "band": (lambda x: abs(x[:, 3] - 0.2) < 0.15, 1),
    "both ends": (lambda x: abs(x[:, 3]) > 0.8, 1),
    "corner": (lambda x: (x[:, 3] > 0.3) & (x[:, 5] < -0.2), 2),
    "box": (lambda x: (abs(x[:, 3]) < 0.4) & (abs(x[:, 5]) < 0.4), 2),
}


@pytest.mark.parametrize("region", REGIONS)
def test_a_planted_region_is_found_among_other_numbers(region):
    (inside, size), (seen, fresh) = REGIONS[region], np.random.default_rng(0).uniform(-1, 1, (2, 300, 12))
    rule = find_rule(seen, inside(seen))
    assert len(rule) == size and np.mean(meets(rule, fresh) == inside(fresh)) > 0.97
    assert Tally.of(rule, fresh, inside(fresh)).confirms(1)


def claims_on_noise(trials, episodes, numbers, rate):
    rng, claims = np.random.default_rng(0), 0
    for _ in range(trials):
        seen, fresh = (rng.normal(size=(count, numbers)) for count in (episodes, max(episodes, 50)))
        rule = find_rule(seen, rng.random(episodes) < rate)
        claims += bool(rule) and Tally.of(rule, fresh, rng.random(len(fresh)) < rate).confirms(1)
    return claims


def test_a_rule_is_rarely_claimed_on_noise():
    assert claims_on_noise(200, 60, 4, 0.3) <= 4


@pytest.mark.slow
@pytest.mark.parametrize(("episodes", "numbers", "rate"), [(20, 8, 0.3), (200, 8, 0.07), (200, 22, 0.3)])
def test_so_it_is_at_other_sizes(episodes, numbers, rate):
    print(episodes, numbers, rate, claims := claims_on_noise(1000, episodes, numbers, rate), "of 1,000")
    assert claims <= 20


def test_the_check_is_fishers():
    assert Tally(9, 12, 5, 88).p_value == pytest.approx(fisher_exact([[9, 3], [5, 83]], "greater").pvalue)
    assert Tally(0, 0, 5, 50).p_value == Tally(0, 7, 0, 43).p_value == 1
