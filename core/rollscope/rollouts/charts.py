"""Returns by policy and by training step, and a critic's values against the returns that followed.

A dot's customdata is [rollout id, seed], and then its step in the critic's chart.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go

from rollscope.episode import Array
from rollscope.rollouts.metrics import RETURN, Metric
from rollscope.stats.intervals import Estimate, interval_text
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    TALL,
    chart_text,
    click_data,
    colour_for,
    colours_for,
    error_bars,
    jitter,
    style,
    translucent,
)
from rollscope.wording import number_text

Marked = Sequence[tuple[str, int]]
_MOST_DOTS = 4000
_MOST_STEPS, _BINS = 1500, 10
_FEWEST_PER_POLICY, _MOST_PER_POLICY = 20, 300


@dataclass(frozen=True, kw_only=True)
class PolicyReturns:
    id: str
    name: str
    series: str
    run: str | None
    step: int | None
    seeds: Sequence[int]
    returns: Sequence[float]
    capped: Sequence[bool]
    mean: Estimate
    logged: float | None


def returns_by_policy(
    policies: Sequence[PolicyReturns], marked: Marked = (), metric: Metric = RETURN
) -> go.Figure:
    figure = go.Figure()
    rows = {policy.id: row for row, policy in enumerate(policies)}
    colours = colours_for(policy.series for policy in policies)
    _add_dots(
        figure,
        policies,
        metric,
        colours,
        marked,
        lambda policy, offsets: rows[policy.id] + 0.5 * offsets,
        "y",
    )
    figure.add_scatter(
        x=[policy.mean.value for policy in policies],
        y=[row + 0.36 for row in rows.values()],
        error_x=error_bars([policy.mean for policy in policies], NEUTRAL),
        mode="markers",
        marker={"symbol": "triangle-up", "size": 11, "color": NEUTRAL},
        name="Mean, 95%",
        hoverinfo="skip",
    )
    if any(policy.logged is not None for policy in policies):
        figure.add_scatter(
            x=[policy.logged for policy in policies],
            y=list(rows.values()),
            mode="markers",
            marker={"symbol": "line-ns-open", "size": 18, "color": NEUTRAL, "line": {"width": 2.5}},
            name="Logged",
            hoverinfo="skip",
        )
    figure.update_yaxes(
        tickvals=list(rows.values()),
        ticktext=[chart_text(_shortened(policy.name)) for policy in policies],
        range=[len(policies) - 0.4, -0.6],
        showgrid=False,
    )
    height = max(min(440, 190 + 70 * len(policies)), 100 + 20 * len(policies))
    style(figure, x=_axis_title(metric), height=height)
    figure.update_xaxes(showgrid=True, tickformat=".0%" if metric.is_rate else None)
    figure.update_legends(xref="container", yref="container", yanchor="top")
    if height > TALL:
        # The reader scrolls down a long list, so the scale goes where they start.
        figure.update_xaxes(side="top", title_text=None)
        figure.update_layout(margin_t=64)
    return figure


def returns_against_step(
    policies: Sequence[PolicyReturns], marked: Marked = (), metric: Metric = RETURN
) -> go.Figure:
    """A line for each run, through its checkpoints' means. Policies with no step are level lines."""
    figure = go.Figure()
    colours = colours_for(policy.series for policy in policies)
    trained = sorted((policy for policy in policies if policy.step is not None), key=lambda p: p.step or 0)
    runs = list(dict.fromkeys((policy.series, policy.run) for policy in trained))
    for series, run in runs:
        points = [policy for policy in trained if (policy.series, policy.run) == (series, run)]
        _add_run(figure, points, colours[series])

    steps = np.unique([policy.step or 0 for policy in trained])
    spacing = np.ptp(steps) / max(len(steps), 8) if len(steps) > 1 else 0.0
    lanes = {series: lane for lane, series in enumerate(dict.fromkeys(series for series, _ in runs))}

    def place(policy: PolicyReturns, offsets: Array) -> Array:
        offset = (lanes[policy.series] + 0.5 + 0.8 * offsets) / len(lanes) - 0.5
        return np.asarray((policy.step or 0) + 0.5 * spacing * offset)

    _add_dots(figure, trained, metric, colours, marked, place, "x")
    for policy in policies:
        if policy.step is None:
            figure.add_hline(
                y=policy.mean.value,
                line={"color": colours[policy.series], "dash": "dash", "width": 2},
                annotation={"text": chart_text(_shortened(policy.name)), "font": {"size": 14}},
                annotation_position="top right",
            )
    style(figure, x="Training step", y=f"{_axis_title(metric)} (mean, 95% interval)")
    return figure.update_yaxes(tickformat=".0%") if metric.is_rate else figure


def _axis_title(metric: Metric) -> str:
    label = metric.label.capitalize() if metric.name in ("return", "length") else metric.label
    return chart_text(_shortened(label)) + (", lower is better" if metric.lower_is_better else "")


def _add_run(figure: go.Figure, points: Sequence[PolicyReturns], colour: str) -> None:
    steps, means = [point.step for point in points], [point.mean for point in points]
    shared = {"legendgroup": points[0].series, "showlegend": False, "hoverinfo": "skip", "mode": "lines"}
    highs = [mean.value if mean.high is None else mean.high for mean in means]
    lows = [mean.value if mean.low is None else mean.low for mean in means]
    band = {"fill": "toself", "fillcolor": translucent(colour, 0.16), "line": {"width": 0}}
    figure.add_scatter(x=[*steps, *steps[::-1]], y=[*highs, *lows[::-1]], **band, **shared)
    figure.add_scatter(
        x=steps, y=[mean.value for mean in means], line={"color": colour, "width": 3}, **shared
    )


def _add_dots(
    figure: go.Figure,
    policies: Sequence[PolicyReturns],
    metric: Metric,
    colours: dict[str, str],
    marked: Marked,
    place: Callable[[PolicyReturns, Array], Array],
    along: str,
) -> None:
    """`place` spreads a policy's dots along one axis, given offsets in ±0.5; returns take the other."""
    across = "y" if along == "x" else "x"
    most = min(max(_MOST_DOTS // max(1, len(policies)), _FEWEST_PER_POLICY), _MOST_PER_POLICY)
    ringed: list[tuple[float, float]] = []
    for series in dict.fromkeys(policy.series for policy in policies):
        columns: dict[str, list[Any]] = {name: [] for name in ("x", "y", "customdata", "text", "symbol")}
        for policy in (policy for policy in policies if policy.series == series):
            places = place(policy, jitter(policy.seeds)).tolist()
            mean = (
                f"mean {metric.text(policy.mean.value)} {interval_text(policy.mean, 'episode', metric.text)}"
            )
            for index in _thinned(policy.returns, most):
                seed, value = policy.seeds[index], policy.returns[index]
                columns[along].append(places[index])
                columns[across].append(value)
                columns["customdata"].append([policy.id, seed])
                columns["symbol"].append("x" if policy.capped[index] else "circle")
                ending = ", capped" if policy.capped[index] else ""
                columns["text"].append(
                    f"<b>{chart_text(policy.name)}</b><br>seed {seed}: {number_text(value)}{ending}<br>{mean}"
                )
            playing = [seed for rollout, seed in marked if rollout == policy.id and seed in policy.seeds]
            ringed += [(places[index], policy.returns[index]) for index in map(policy.seeds.index, playing)]
        symbols = columns.pop("symbol")
        symbol = symbols if "x" in symbols else "circle"  # Plotly checks a list one by one.
        figure.add_scatter(
            mode="markers",
            name=chart_text(_shortened(series)),
            legendgroup=series,
            marker={"color": colours[series], "size": 8, "opacity": 0.6, "symbol": symbol},
            hoverinfo="text",
            customdata=click_data(columns.pop("customdata")),
            **columns,
        )
    figure.add_scatter(
        mode="markers",
        marker={"symbol": "circle-open", "size": 17, "color": HIGHLIGHT, "line": {"width": 3}},
        showlegend=False,
        hoverinfo="skip",
        **{along: [point[0] for point in ringed], across: [point[1] for point in ringed]},
    )
    counts = [len(policy.seeds) for policy in policies]
    if max(counts, default=0) > most:
        drawn = sum(min(count, most) for count in counts)
        name = f"{drawn:,} of {sum(counts):,} drawn"
        unseen = {"color": translucent(NEUTRAL, 0)}
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=unseen, name=name, legendrank=2000)


def _thinned(returns: Sequence[float], most: int) -> list[int]:
    """Evenly spaced ranks, extremes included, so that the dots keep the distribution's shape."""
    if len(returns) <= most:
        return list(range(len(returns)))
    ranks = np.linspace(0, len(returns) - 1, most).round().astype(int)
    return sorted(np.argsort(returns)[ranks].tolist())


def _shortened(name: str, longest: int = 38) -> str:
    return name if len(name) <= longest else f"{name[:10]}…{name[11 - longest :]}"


def value_against_return(
    rollout_id: str, series: str, seeds: Array, steps: Array, predicted: Array, realised: Array
) -> go.Figure:
    order = np.argsort(predicted)
    shown = order[np.unique(np.linspace(0, len(order) - 1, _MOST_STEPS).astype(int))]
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
    dashed = {"color": NEUTRAL, "dash": "dash"}
    figure.add_scatter(x=ends, y=ends, mode="lines", line=dashed, name="Perfect", hoverinfo="skip")
    figure.add_scatter(
        x=[float(predicted[part].mean()) for part in bins],
        y=[float(realised[part].mean()) for part in bins],
        mode="lines+markers",
        line={"color": HIGHLIGHT, "width": 3},
        name="Mean by decile",
        hoverinfo="skip",
    )
    return style(figure, x="Predicted value", y="Discounted return that followed", height=400)
