"""What a reward looks at in one step."""

import numpy as np
import plotly.graph_objects as go

from rollscope.rewards.attribution import Attribution, Occlusion
from rollscope.views.theme import PREDICTED_COLOUR, TRUE_COLOUR, style, translucent
from rollscope.wording import number_text

_MOST_BARS = 8


def attention_figure(found: Occlusion | Attribution) -> go.Figure:
    """Orange raises the reward and blue lowers it."""
    return _heat_map(found) if isinstance(found, Occlusion) else _bars(found)


def _heat_map(found: Occlusion) -> go.Figure:
    reach = float(np.abs(found.effects).max()) or 1.0
    scale = [
        [0, translucent(TRUE_COLOUR, 0.95)],
        [0.5, translucent(TRUE_COLOUR, 0)],
        [0.5, translucent(PREDICTED_COLOUR, 0)],
        [1, translucent(PREDICTED_COLOUR, 0.95)],
    ]
    figure = go.Figure()
    figure.add_heatmap(
        z=found.frame.tolist(), zmin=0, zmax=255, colorscale="gray", showscale=False, hoverinfo="skip"
    )
    figure.add_heatmap(
        z=found.effects.round(6).tolist(),
        zmin=-reach,
        zmax=reach,
        colorscale=scale,
        colorbar={"title": "Adds to<br>the reward", "thickness": 12},
        hoverinfo="z",
    )
    figure.update_xaxes(visible=False, constrain="domain")
    figure.update_yaxes(visible=False, autorange="reversed", scaleanchor="x")
    return style(figure, height=280).update_layout(margin={"t": 4})


def _bars(found: Attribution) -> go.Figure:
    shown = np.argsort(-np.abs(found.effects), kind="stable")[:_MOST_BARS][::-1]
    bars = go.Bar(
        x=found.effects[shown].tolist(),
        y=[f"{found.names[place]} = {number_text(float(found.values[place]))}" for place in shown],
        orientation="h",
        marker={
            "color": [PREDICTED_COLOUR if effect > 0 else TRUE_COLOUR for effect in found.effects[shown]]
        },
        hoverinfo="x",
    )
    figure = style(go.Figure(bars), x="What it adds to the reward", height=80 + 30 * len(shown))
    return figure.update_layout(margin={"t": 4}).update_xaxes(zeroline=True)
