"""Return distributions under uncertain rewards. A mean's customdata is [its policy's place]."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollscope.rewards.auditing.uncertainty import ReturnDistributions
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    PALETTE,
    PREDICTED_COLOUR,
    chart_text,
    colours_for,
    style,
    translucent,
)
from rollscope.wording import number_text

_FEWEST_FOR_A_VIOLIN = 20
_VIOLIN_POINTS = 200
_ALPHAS = (0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9)


def return_distributions(columns: Sequence[ReturnDistributions], alpha: float) -> go.Figure:
    """A column for each reward and a row for each policy. All columns must list the same policies."""
    policies = columns[0].policies
    titles = [chart_text(column.name) for column in columns]
    figure = make_subplots(
        cols=len(columns), shared_yaxes=True, horizontal_spacing=0.03, subplot_titles=titles
    )
    for number, column in enumerate(columns, start=1):
        _add_column(figure, column, alpha, number)
        origin = "Return" if column.reference is None else "Return above the weakest"
        figure.update_xaxes(title_text=origin, showgrid=True, col=number)
    names = [
        chart_text(policy.name)
        + ("" if policy.true_mean is None else f"  (true {number_text(policy.true_mean)})")
        for policy in policies
    ]
    figure.update_yaxes(
        tickvals=list(range(len(names))), ticktext=names, range=[len(names) - 0.4, -0.6], showgrid=False
    )
    style(figure, height=max(280, 140 + 26 * len(policies)))
    return figure.update_layout(legend={"y": 1, "yref": "container", "yanchor": "top"}, margin={"t": 64})


def ranks_against_alpha(found: ReturnDistributions) -> go.Figure:
    figure, ranks = go.Figure(), found.ranks_by_alpha(_ALPHAS)
    colours = colours_for(policy.name for policy in found.policies)
    for policy, line in zip(found.policies, ranks.T, strict=True):
        colour = colours[policy.name] if np.ptp(line) else NEUTRAL
        figure.add_scatter(
            x=[f"{alpha:g}" for alpha in _ALPHAS],
            y=line.tolist(),
            mode="lines+markers",
            line={"color": colour, "width": 3 if np.ptp(line) else 1.5},
            name=chart_text(policy.name),
            hoverinfo="name+y",
            hoverlabel={"namelength": -1},
            showlegend=False,
        )
    first = np.argsort(ranks[0], kind="stable")
    names = [chart_text(found.policies[place].name) for place in first]
    figure.update_yaxes(
        tickvals=list(range(1, len(names) + 1)), ticktext=names, autorange="reversed", showgrid=False
    )
    figure.update_xaxes(type="category")
    return style(
        figure,
        x="α, from cautious to hopeful. Policies are ranked by VaR, best on top.",
        height=max(280, 140 + 26 * len(names)),
    )


def _add_column(figure: go.Figure, column: ReturnDistributions, alpha: float, number: int) -> None:
    place = {"row": 1, "col": number}
    for row, policy in enumerate(column.policies):
        samples = column.samples(policy)
        shared = {"showlegend": False, "hoverinfo": "skip", **place}
        if len(samples) < _FEWEST_FOR_A_VIOLIN or np.ptp(samples) == 0:
            dots = {"color": translucent(PREDICTED_COLOUR, 0.6), "size": 8}
            figure.add_scatter(
                x=samples.tolist(), y=[row] * len(samples), mode="markers", marker=dots, **shared
            )
            continue
        figure.add_violin(
            x=np.quantile(samples, (np.arange(_VIOLIN_POINTS) + 0.5) / _VIOLIN_POINTS).tolist(),
            y0=row,
            orientation="h",
            width=0.85,
            points=False,
            spanmode="hard",
            line={"width": 0},
            fillcolor=translucent(PREDICTED_COLOUR, 0.5),
            **shared,
        )
    risks = column.risks(alpha)
    hovers = [
        f"<b>{chart_text(policy.name)}</b><br>mean {number_text(risk.mean)}, VaR {number_text(risk.var)}, "
        f"CVaR {number_text(risk.cvar)}, {risk.n:,} samples"
        for policy, risk in zip(column.policies, risks, strict=True)
    ]
    marks = {
        "cvar": ("CVaR", {"symbol": "triangle-left", "size": 9, "color": NEUTRAL}),
        "var": (
            f"VaR at α = {alpha:g}",
            {"symbol": "line-ns-open", "size": 15, "color": HIGHLIGHT, "line": {"width": 3}},
        ),
        "mean": ("Mean", {"size": 8, "color": PALETTE[0]}),
    }
    for field, (name, marker) in marks.items():
        figure.add_scatter(
            x=[getattr(risk, field) for risk in risks],
            y=list(range(len(risks))),
            customdata=[[row] for row in range(len(risks))],
            text=hovers,
            hoverinfo="text",
            mode="markers",
            marker=marker,
            name=name,
            legendgroup=name,
            showlegend=number == 1,
            **place,
        )
