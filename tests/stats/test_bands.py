import numpy as np
import pytest

from rollscope.formats.logs.series import Series
from rollscope.seeds.analysis.scoring import AGGREGATES
from rollscope.stats.aggregates import curve_band, on_grid, shared_grid


def curve(steps, values):
    return Series(steps=np.array(steps, dtype=float), values=np.array(values, dtype=float), source="test")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("min", 0), ("max", 9), ("avg", 4), ("last", 5), ("mean_on_last_20_percents", 7), ("auc", 5.5)],
)
def test_scores_of_one_run_by_hand(name, expected):
    # The area is 1 + 3 + 4 + 26 + 21, over a span of 10.
    steps, values = np.array([0.0, 1, 2, 3, 7, 10]), np.array([0.0, 2, 4, 4, 9, 5])
    assert AGGREGATES[name](steps, values) == pytest.approx(expected)


def test_runs_of_different_length_align_on_steps_and_are_counted():
    curves = [curve([10, 20, 30, 40], [1, 2, 3, 4]), curve([10, 30], [3, 7])]
    grid = shared_grid(curves)
    band = curve_band(grid, [np.array([on_grid(each, grid) for each in curves])], "mean")
    assert band.x.tolist() == [10, 20, 30, 40]
    assert band.value.tolist() == [2, 3.5, 5, 4]
    assert band.runs.tolist() == [2, 2, 2, 1]
    assert np.isnan(band.low).tolist() == [False, False, False, True]


def test_a_long_curve_is_thinned_by_averaging_and_smoothing_widens_the_window():
    noisy = curve(np.arange(6000), np.tile([0, 10], 3000))
    assert on_grid(noisy, shared_grid([noisy])) == pytest.approx(np.full(60, 5), abs=0.11)
    spike = curve([0, 1, 2, 3, 4], [0, 0, 9, 0, 0])
    assert on_grid(spike, spike.steps, smoothing=0.5).tolist() == [0, 3, 3, 3, 0]
