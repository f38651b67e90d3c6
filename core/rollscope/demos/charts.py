"""Distributions of one set of demonstrations, or of two side by side."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from rollscope.episode import Array
from rollscope.views.theme import PALETTE, chart_text, style, translucent

_FEWEST_BINS, _MOST_BINS, _MOST_DIMENSIONS, _HEIGHT = 8, 30, 24, 250


def distribution_figure(values: Mapping[str, Array], measure: str) -> go.Figure:
    """Shares, so that sets of any size compare. A bar's customdata is (its set's place, an episode in it)."""
    pooled = np.concatenate(list(values.values()))
    edges = _edges(pooled[np.isfinite(pooled)])
    figure = go.Figure()
    for place, (name, all_values) in enumerate(values.items()):
        known = np.flatnonzero(np.isfinite(all_values))
        bins = np.digitize(all_values[known], edges[1:-1])
        filled, firsts, counts = np.unique(bins, return_index=True, return_counts=True)
        share = (edges[1] - edges[0]) * 0.9 / len(values)
        figure.add_bar(
            name=chart_text(name),
            x=(edges[filled] + edges[filled + 1]) / 2,
            y=counts / max(len(known), 1),
            width=share,
            offset=share * (place - len(values) / 2),
            marker_color=PALETTE[place],
            customdata=[[place, int(one), int(n)] for one, n in zip(known[firsts], counts, strict=True)],
            hovertemplate="%{customdata[2]:,} near %{x:,.4~g}<br>Click to watch one<extra></extra>",
        )
    if len(edges) == 2:
        figure.update_xaxes(range=[edges[0] - 3, edges[1] + 3], tickvals=[edges.mean()])
    return _styled(figure, measure, "Demonstrations")


def action_share_figure(shares: Mapping[str, Mapping[str, float]]) -> go.Figure:
    figure = go.Figure()
    for place, (name, of_set) in enumerate(shares.items()):
        actions, hover = list(map(chart_text, of_set)), "%{x}: %{y:.1%}<extra></extra>"
        look = {"name": chart_text(name), "marker_color": PALETTE[place], "hovertemplate": hover}
        figure.add_bar(x=actions, y=list(of_set.values()), **look)
    return _styled(figure.update_xaxes(type="category"), "Action", "Steps")


def action_range_figure(actions: Mapping[str, Array]) -> go.Figure:
    """For each dimension of [steps, m] actions: its quartiles, with whiskers to its extremes."""
    figure = go.Figure()
    for place, (name, steps) in enumerate(actions.items()):
        columns = steps.reshape(len(steps), -1)[:, :_MOST_DIMENSIONS].astype(float)
        quartiles = np.quantile(columns, (0, 0.25, 0.5, 0.75, 1), axis=0)
        box = dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), quartiles, strict=True))
        colours = {"line_color": PALETTE[place], "fillcolor": translucent(PALETTE[place], 0.3)}
        figure.add_box(name=chart_text(name), x=list(range(columns.shape[1])), **box, **colours)
    figure.update_layout(boxmode="group", showlegend=len(actions) > 1).update_xaxes(type="category")
    return style(figure, x="Action dimension", y="Value", height=_HEIGHT)


def _edges(values: Array) -> Array:
    """Whole numbers get bins of a whole width, so that none is fuller by accident."""
    low, high = float(values.min()), float(values.max())
    if (values == values.round()).all() or low == high:
        width = max(1, np.ceil((high - low + 1) / _MOST_BINS))
        return np.asarray(low - 0.5 + width * np.arange((high - low) // width + 2))
    return np.linspace(low, high, min(_MOST_BINS, max(_FEWEST_BINS, len(values) // 4)) + 1)


def _styled(figure: go.Figure, x: str, y: str) -> go.Figure:
    figure.update_layout(showlegend=len(figure.data) > 1).update_yaxes(tickformat=".0%")
    return style(figure, x=x, y=y, height=_HEIGHT)
