"""Rewards against each other."""

from collections.abc import Collection

import numpy as np
import plotly.graph_objects as go

from rollscope.rewards.audit import Audit
from rollscope.rewards.charts.agreement import add_episodes
from rollscope.rewards.epic import Distances
from rollscope.views.theme import chart_text, style

# Light enough throughout for dark text. 0.71 is the distance between unrelated rewards.
_SCALE = [[0, "#4AA3E8"], [0.5, "#CFE4F5"], [0.7071, "#F1EDE6"], [1, "#F0A04B"]]


def distance_matrix(found: Distances) -> go.Figure:
    names, places = [chart_text(name) for name in found.names], list(range(len(found.names)))
    texts = [["–" if np.isnan(value) else f"{value:.2f}" for value in row] for row in found.values]
    hovers = [
        [
            f"{names[a]} and {names[b]}<br>{texts[a][b]}"
            + (
                ""
                if np.isnan(found.low[a, b])
                else f" (95% interval {found.low[a, b]:.2f} to {found.high[a, b]:.2f})"
            )
            for b in places
        ]
        for a in places
    ]
    heat = go.Heatmap(
        z=found.values.tolist(),
        zmin=0,
        zmax=1,
        colorscale=_SCALE,
        showscale=False,
        text=texts,
        texttemplate="%{text}",
        textfont={"size": 15, "color": "#16202C"},
        hovertext=hovers,
        hoverinfo="text",
        xgap=3,
        ygap=3,
    )
    figure = go.Figure(heat)
    figure.update_xaxes(tickvals=places, ticktext=names, showgrid=False, tickangle=-35)
    figure.update_yaxes(tickvals=places, ticktext=names, showgrid=False, autorange="reversed")
    return style(figure, height=460).update_layout(margin={"t": 8})


def reward_against_reward(first: Audit, second: Audit, marked: Collection[int] = ()) -> go.Figure:
    """Two audits of the same episodes."""
    figure = go.Figure()
    add_episodes(figure, first, first.predicted, second.predicted, "group", marked)
    x, y = (f"Return under {chart_text(audit.reward.label)}" for audit in (first, second))
    return style(figure, x=x, y=y, height=400)
