from typing import get_args

import pytest

from rollscope import compare
from rollscope.seeds.results import Chart
from tests.logged_runs import monitor, score_frame

MARKUP = "<a href='x'>%{y}</a>"


@pytest.mark.parametrize("chart", get_args(Chart))
@pytest.mark.parametrize(
    "cells",
    [
        pytest.param({(MARKUP, "x"): [1, 2], ("b", "x"): [3], ("b", MARKUP): [4, 4]}, id="uneven"),
        pytest.param({("a", MARKUP): [1], ("b", "y"): [2]}, id="nothing shared"),
        pytest.param({(MARKUP, "x"): [float("nan")], ("b", "x"): [float("inf")]}, id="nothing scored"),
    ],
)
def test_every_chart_copes_with_thin_data_and_keeps_names_as_text(cells, chart):
    frame = score_frame(cells).assign(
        step=10, state="crashed" if ("b", "x") in cells and len(cells) == 2 else "finished"
    )
    assert "<a href" not in str(compare(frame, normalise="min-max").plot(chart).to_dict())


def test_every_seed_is_a_dot_that_names_its_run():
    comparison = compare(
        score_frame({("a", "x"): [1, 2, 6], ("b", "x"): [3, 5], ("a", "y"): [7], ("b", "y"): [9]}),
        normalise="none",
    )
    figure = comparison.plot("bars")
    dots = {
        place: y
        for trace in figure.select_traces({"type": "scatter"})
        for (place,), y in zip(trace.customdata, trace.y, strict=True)
    }
    assert dots == {place: run["score"] for place, run in enumerate(comparison.runs)}
    assert [list(trace.y) for trace in figure.select_traces({"type": "bar"})] == [[3, 7], [4, 9]]


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_the_optimality_gap_is_drawn_only_where_higher_is_better(lower_is_better):
    frame = score_frame({("a", "x"): [1, 2], ("b", "x"): [3, 5], ("a", "y"): [6, 7], ("b", "y"): [8, 9]})
    comparison = compare(frame, normalise="min-max", lower_is_better=lower_is_better)
    titles = [title.text for title in comparison.plot("intervals").layout.annotations]
    assert "IQM" in titles
    assert ("Optimality gap" in titles) != lower_is_better


def test_a_curve_shows_the_seed_count_where_a_run_ends_early(tmp_path):
    for seed, episodes in enumerate([10, 10, 4]):
        monitor(tmp_path / "ppo" / f"seed{seed}", [seed] * episodes)
    figure = compare(tmp_path).plot("curves", seeds=True)
    (marks,) = figure.select_traces({"mode": "markers+text"})
    assert (list(marks.x), list(marks.text)) == ([50], ["n=2"])
    assert len(list(figure.select_traces({"mode": "lines+markers"}))) == 3


def test_sample_efficiency_aggregates_tasks_at_equal_shares_of_their_budgets(tmp_path):
    for task, length in (("Short-v0", 1), ("Long-v0", 100)):
        monitor(tmp_path / "ppo" / task / "seed0", range(1, 21), length=length, env=task)
    line = compare(tmp_path, normalise="none").plot("efficiency").data[1]
    assert list(line.x) == pytest.approx(range(5, 101, 5))
    assert list(line.y) == pytest.approx(range(1, 21))
