"""Predicted value against realised return. A dot's customdata is [rollout id, seed, step]."""

import numpy as np
import plotly.graph_objects as go

from rollscope.episode import Array
from rollscope.views.theme import HIGHLIGHT, NEUTRAL, colour_for, style

_MOST_DOTS = 1500
_BINS = 10


def value_against_return(
    rollout_id: str, series: str, seeds: Array, steps: Array, predicted: Array, realised: Array
) -> go.Figure:
    order = np.argsort(predicted)
    shown = order[np.unique(np.linspace(0, len(order) - 1, _MOST_DOTS).astype(int))]
    bins = np.array_split(order, min(_BINS, len(order)))
    ends = [float(min(predicted.min(), realised.min())), float(max(predicted.max(), realised.max()))]
    figure = go.Figure()
    figure.add_scatter(
        x=predicted[shown].tolist(),
        y=realised[shown].tolist(),
        customdata=[[rollout_id, int(seeds[index]), int(steps[index])] for index in shown],
        mode="markers",
        marker={"color": colour_for(series), "size": 6, "opacity": 0.4},
        name="Steps",
        hovertemplate="seed %{customdata[1]}, step %{customdata[2]}<br>"
        "predicted %{x:.3~r}, realised %{y:.3~r}<extra></extra>",
    )
    figure.add_scatter(
        x=ends,
        y=ends,
        mode="lines",
        line={"color": NEUTRAL, "dash": "dash"},
        name="Perfect",
        hoverinfo="skip",
    )
    figure.add_scatter(
        x=[float(predicted[part].mean()) for part in bins],
        y=[float(realised[part].mean()) for part in bins],
        mode="lines+markers",
        line={"color": HIGHLIGHT, "width": 3},
        name="Mean by decile",
        hoverinfo="skip",
    )
    return style(figure, x="Predicted value", y="Discounted return that followed", height=400)
