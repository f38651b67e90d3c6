from collections import Counter

import numpy as np
import pytest
from scipy import stats

from rollscope.seeds.analysis.panel import choose_panel
from rollscope.seeds.analysis.verdict import compare_pairs
from rollscope.seeds.options import CompareOptions
from rollscope.stats.aggregates import sampling
from rollscope.stats.duels import Side, holm, p_value, seeds_to_settle


def side(scores):
    return Side(sampling=sampling([np.array(scores, dtype=float)], "mean"), seeds=len(scores))


def test_the_mean_is_tested_as_welch_does():
    first, second = [1, 2, 4, 9, 3], [7, 8, 12, 9]
    assert p_value(side(first), side(second)) == pytest.approx(
        stats.ttest_ind(first, second, equal_var=False).pvalue
    )


def test_seeds_without_spread_prove_no_more_than_their_order():
    assert p_value(side([500, 500]), side([200, 200])) == pytest.approx(1 / 3)
    assert p_value(side([0.1] * 5), side([0.1] * 5)) == 1


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_seeds_needed_match_the_textbook():
    # A gap of one standard deviation takes 17 a side for 80% power at 5%.
    unit = np.array([-1.0, 0, 1])
    assert seeds_to_settle(side(unit), side(unit + 1), 0.05) == 17
    assert seeds_to_settle(side(unit), side(unit + 0.01), 0.05) is None


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
def test_equal_algorithms_seldom_get_a_winner_however_many_are_compared(statistic):
    rng, options = np.random.default_rng(0), CompareOptions(statistic=statistic)
    cells = [(name, task) for name in "abc" for task in "wxyz"]
    panel = choose_panel(dict.fromkeys(cells, 5))
    wrong = sum(
        any(
            duel.decided
            for duel in compare_pairs({cell: rng.normal(size=5) for cell in cells}, panel, options, Counter())
        )
        for _ in range(200)
    )
    assert wrong <= 14  # 5% of 200, with room for chance. Uncorrected, about 40% would have one.
