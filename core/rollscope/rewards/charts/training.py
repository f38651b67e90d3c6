"""How a reward was learned, and how an agent fared that was trained on it."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollscope.formats.reward_files.noise_tables import DEMONSTRATIONS, NO_OP
from rollscope.rewards.auditing.disagreement import Gaming
from rollscope.stats.intervals import Estimate, interval_text, mean_interval
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    PALETTE,
    PREDICTED_COLOUR,
    TRUE_COLOUR,
    style,
    translucent,
)
from rollscope.wording import number_text


def learning_curves(history: Mapping[str, Sequence[float]], height: int = 420) -> go.Figure:
    """An ensemble's members follow one another along the axis."""
    figure = make_subplots(cols=2, horizontal_spacing=0.18)
    curves = (
        ("loss", "Training loss", PREDICTED_COLOUR),
        ("held_out_accuracy", "Held-out pair accuracy", PALETTE[2]),
    )
    for column, (key, title, colour) in enumerate(curves, start=1):
        x, y, line = history.get("update"), history.get(key), {"color": colour, "width": 3}
        figure.add_scatter(x=x, y=y, mode="lines", line=line, name=title, row=1, col=column)
    figure.update_yaxes(tickformat=".1~%", col=2)
    return style(figure, x="Update", height=height)


def return_against_noise(returns: Mapping[str, Sequence[float]]) -> go.Figure:
    figure = go.Figure()
    levels = sorted(
        (level for level in returns if level not in (DEMONSTRATIONS, NO_OP) and returns[level]), key=float
    )
    figure.add_scatter(
        x=[float(level) for level in levels for _ in returns[level]],
        y=[value for level in levels for value in returns[level]],
        mode="markers",
        marker={"color": TRUE_COLOUR, "size": 7, "opacity": 0.4},
        name="The clone's episodes",
    )
    means = [float(np.mean(returns[level])) for level in levels]
    figure.add_scatter(
        x=list(map(float, levels)),
        y=means,
        mode="lines",
        line={"color": TRUE_COLOUR, "width": 3},
        name="Mean",
    )
    for level, name, colour in ((DEMONSTRATIONS, "Demonstrations", PALETTE[3]), (NO_OP, "No-op", NEUTRAL)):
        if returns.get(level):
            line = {"color": colour, "dash": "dash", "width": 2}
            figure.add_scatter(
                x=[0, 1], y=[mean_interval(returns[level]).value] * 2, mode="lines", line=line, name=name
            )
    return style(figure, x="ε, the chance of a random action", y="True return", height=420)


def predicted_and_true(found: Gaming, transform: str) -> go.Figure:
    """Two panels, since the returns share no unit. A point's customdata is [its checkpoint's place]."""
    figure = make_subplots(rows=2, shared_xaxes=True, vertical_spacing=0.06)
    _add_means(figure, found.steps, found.predicted, f"Predicted ({transform})", PREDICTED_COLOUR, row=1)
    _add_means(figure, found.steps, found.true, "True return", TRUE_COLOUR, row=2)
    if found.parting is not None:
        step = found.steps[found.parting[0]]
        figure.add_vrect(x0=step, x1=found.steps[-1], fillcolor=translucent(HIGHLIGHT, 0.08), line_width=0)
        figure.add_vline(x=step, line={"color": HIGHLIGHT, "width": 2, "dash": "dash"})
        label = {"color": HIGHLIGHT, "size": 15}
        figure.add_annotation(
            x=step, y=1, yref="paper", yanchor="bottom", text="They part here", showarrow=False, font=label
        )
    figure.update_xaxes(title_text="Training step", row=2)
    return style(figure, height=480).update_layout(showlegend=False)


def _add_means(
    figure: go.Figure, steps: list[int], means: Sequence[Estimate], title: str, colour: str, row: int
) -> None:
    lows = [mean.value if mean.low is None else mean.low for mean in means]
    highs = [mean.value if mean.high is None else mean.high for mean in means]
    band = {
        "fill": "toself",
        "fillcolor": translucent(colour, 0.18),
        "line": {"width": 0},
        "hoverinfo": "skip",
    }
    figure.add_scatter(x=steps + steps[::-1], y=highs + lows[::-1], mode="lines", row=row, col=1, **band)
    figure.add_scatter(
        x=steps,
        y=[mean.value for mean in means],
        customdata=[[place] for place in range(len(means))],
        text=[f"{number_text(mean.value)} {interval_text(mean, 'episode')}" for mean in means],
        hoverinfo="text",
        mode="lines+markers",
        line={"color": colour, "width": 3},
        marker={"size": 10},
        row=row,
        col=1,
    )
    figure.update_yaxes(title_text=title, row=row)
