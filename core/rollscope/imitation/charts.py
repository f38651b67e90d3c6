"""How a clone or AIRL trained, and how it plays beside its demonstrator."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollscope.rollouts.charts import Marked, PolicyReturns, returns_by_policy
from rollscope.stats.intervals import mean_interval
from rollscope.views.theme import NEUTRAL, PALETTE, PREDICTED_COLOUR, TRUE_COLOUR, style

Points = Sequence[Sequence[float]]
Curves = Mapping[str, Points]
"""For each metric, its (step, value) points."""


def training_curves(curves: Curves, demonstrations: float | None = None, height: int = 300) -> go.Figure:
    """A clone's losses; or AIRL's true return, against the demonstrations' mean, and its accuracy."""
    if "clone_loss" in curves:
        figure = go.Figure()
        _add_line(figure, curves["clone_loss"], "Training", NEUTRAL)
        _add_line(figure, validation := curves["clone_validation_loss"], "Held-out episodes", TRUE_COLOUR)
        step, loss = min(validation, key=lambda point: point[1])
        marker = {"color": TRUE_COLOUR, "size": 14, "symbol": "star"}
        figure.add_scatter(
            x=[step], y=[loss], mode="markers", marker=marker, name="The weights that are kept"
        )
        figure.update_yaxes(type="log", dtick="D2")
        return style(figure, x="Gradient steps", y="Loss", height=height)

    figure = make_subplots(cols=2, horizontal_spacing=0.1)
    _add_line(figure, returns := curves.get("true_return", ()), "True return", TRUE_COLOUR, col=1)
    accuracy = curves.get("discriminator_accuracy", ())
    if demonstrations is not None and returns:
        ends = [(0, demonstrations), (returns[-1][0], demonstrations)]
        _add_line(figure, ends, "Demonstrations", PALETTE[2], col=1, dash="dash")
    _add_line(figure, accuracy, "Discriminator accuracy", PREDICTED_COLOUR, col=2)
    if accuracy:
        _add_line(figure, [(0, 0.5), (accuracy[-1][0], 0.5)], "Chance", NEUTRAL, col=2, dash="dash")
    style(figure, x="Env steps", height=height)
    figure.update_xaxes(rangemode="tozero")
    figure.update_yaxes(title_text="True return", col=1)
    figure.update_yaxes(title_text="Accuracy", tickformat=".0%", range=[0, 1.03], col=2)
    return figure


def returns_row(
    key: str, name: str, role: str, seeds: list[int], returns: list[float], capped: list[bool]
) -> PolicyReturns:
    return PolicyReturns(
        id=key,
        name=name,
        series=role,
        run=None,
        step=None,
        seeds=seeds,
        returns=returns,
        capped=capped,
        mean=mean_interval(returns),
        logged=None,
    )


def trial_returns(rows: Sequence[PolicyReturns], marked: Marked) -> go.Figure:
    """Each row is named on the axis, so a legend of colours would say it twice."""
    figure = returns_by_policy(rows, marked)
    figure.update_traces(showlegend=False, selector=lambda trace: trace.error_x.array is None)
    return figure


def _add_line(
    figure: go.Figure, points: Points, name: str, colour: str, col: int | None = None, dash: str = "solid"
) -> None:
    x, y = [step for step, _ in points], [value for _, value in points]
    line = {"color": colour, "width": 3 if dash == "solid" else 2, "dash": dash}
    mode = "lines" if len(points) > 1 else "markers"
    figure.add_scatter(x=x, y=y, mode=mode, line=line, name=name, row=col and 1, col=col)
