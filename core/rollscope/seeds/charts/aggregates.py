"""Algorithms over all their shared tasks: interval plots, probability of improvement, and wins."""

from collections import Counter

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollscope.seeds.analysis.analysis import Analysis
from rollscope.seeds.charts.marks import estimate_label, label, score_title, series_colours
from rollscope.stats.aggregates import Statistic
from rollscope.stats.intervals import Estimate
from rollscope.views.theme import NEUTRAL, PALETTE, error_bars, style, translucent

_TITLES: dict[Statistic, str] = {
    "iqm": "IQM",
    "mean": "Mean",
    "median": "Median",
    "optimality_gap": "Optimality gap (lower is better)",
}
_MOST_PAIRS = 12


def interval_plot(analysis: Analysis) -> go.Figure:
    # The gap is measured from a score of 1, which only normalised scores give a meaning.
    has_gap = analysis.options.normalise != "none" and not analysis.options.lower_is_better
    shown = [name for name in _TITLES if name != "optimality_gap" or has_gap]
    titles = [_TITLES[statistic] for statistic in shown]
    figure = make_subplots(cols=len(shown), shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.04)
    names, colours = analysis.panel.names, series_colours(analysis, ())
    for column, statistic in enumerate(shown, start=1):
        for name, found in analysis.aggregate(statistic).items():
            figure.add_trace(_interval(found, names.index(name), colours[name]), row=1, col=column)
    _name_rows(figure, [label(name) for name in names])
    figure.update_xaxes(title_text=score_title(analysis), showgrid=True)
    return style(figure, height=120 + 40 * len(names))


def improvement_plot(analysis: Analysis) -> go.Figure:
    """Where there are many pairs, the closest ones: the matrix already shows the clear ones."""
    pairs = sorted(analysis.improvements().items(), key=lambda pair: pair[1].value)[:_MOST_PAIRS][::-1]
    colours = series_colours(analysis, ())
    figure = go.Figure([_interval(found, row, colours[pair[0]]) for row, (pair, found) in enumerate(pairs)])
    _name_rows(figure, [f"{label(first)} over {label(second)}" for (first, second), _ in pairs])
    figure.add_vline(x=0.5, line={"color": NEUTRAL, "dash": "dash", "width": 1.5})
    figure.update_xaxes(range=[0, 1.02], tickformat=".0%", showgrid=True)
    return style(figure, x="Chance that one run beats the other", height=max(260, 120 + 32 * len(pairs)))


def win_matrix(analysis: Analysis) -> go.Figure:
    """On how many shared tasks the row beats the column, after the correction for multiple tests."""
    names, tasks = analysis.panel.names, len(analysis.panel.arenas)
    wins = Counter(
        (duel.ahead, duel.behind)
        for duel in analysis.duels
        if duel.decided and duel.arena in analysis.panel.arenas
    )
    counts = [[None if row == column else wins[row, column] for column in names] for row in names]
    figure = go.Figure(
        go.Heatmap(
            z=counts,
            zmin=0,
            zmax=max(tasks, 1),
            colorscale=[[0, translucent(NEUTRAL, 0.15)], [1, translucent(PALETTE[2], 0.75)]],
            showscale=False,
            hoverinfo="skip",
            xgap=4,
            ygap=4,
        )
    )
    # A heatmap's own labels take their colour from the cell as if it were opaque, and vanish in the dark.
    pairs = [(row, column) for row in range(len(names)) for column in range(len(names)) if row != column]
    figure.add_scatter(
        x=[column for _, column in pairs],
        y=[row for row, _ in pairs],
        text=[f"{counts[row][column]} of {tasks}" for row, column in pairs],
        mode="text",
        textfont={"size": 22 if len(names) < 4 else 15 if len(names) < 7 else 11},
        hoverinfo="skip",
        showlegend=False,
    )
    figure.update_xaxes(range=[-0.5, len(names) - 0.5])
    _name_rows(figure, [f"{label(name)} beats" for name in names])
    figure.update_xaxes(
        tickvals=list(range(len(names))), ticktext=[label(name) for name in names], side="top"
    )
    return style(figure, height=max(260, 120 + 36 * len(names)))


def _interval(found: Estimate, row: int, colour: str) -> go.Scatter:
    return go.Scatter(
        x=[found.value],
        y=[row],
        error_x=error_bars([found], translucent(colour, 0.45)) | {"thickness": 14},
        mode="markers",
        marker={"symbol": "diamond", "size": 14, "color": colour},
        hovertext=estimate_label(found),
        hoverinfo="text",
        showlegend=False,
    )


def _name_rows(figure: go.Figure, labels: list[str]) -> None:
    rows = list(range(len(labels)))
    figure.update_yaxes(tickvals=rows, ticktext=labels, range=[len(labels) - 0.5, -0.5], showgrid=False)
