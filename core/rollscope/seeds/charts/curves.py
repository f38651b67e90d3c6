"""Learning curves, sample-efficiency curves and performance profiles, each with its band."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from rollscope.formats.logs.names import spoken_metric
from rollscope.seeds.analysis.analysis import Analysis
from rollscope.seeds.analysis.curves import LearningCurve, learning_curves, profiles, sample_efficiency
from rollscope.seeds.charts.marks import label, room_around, score_title, seed_label, series_colours
from rollscope.seeds.options import STATISTIC_NAMES
from rollscope.stats.bands import Band
from rollscope.views.theme import NEUTRAL, chart_text, style, translucent

_MOST_SEED_LINES = 30
_MOST_COUNT_MARKS = 4


def task_curves(analysis: Analysis, arena: str, *, smoothing: float, each_seed: bool) -> go.Figure:
    curves = learning_curves(analysis, arena, smoothing)
    if not curves:
        return _nothing("These runs give final scores, and no history to draw.")
    colours = series_colours(analysis, [run.name for run in analysis.runs if run.arena == arena])
    places = {run: place for place, run in enumerate(analysis.runs)}
    figure = go.Figure()
    for curve in curves:
        colour = colours[curve.name]
        _add_band(figure, curve.name, curve.band, colour, f"{label(curve.name)} (n={len(curve.runs)})")
        _mark_counts(figure, curve, colour)
        for run, values in list(zip(curve.runs, curve.seeds, strict=True))[: _MOST_SEED_LINES * each_seed]:
            figure.add_scatter(
                x=curve.band.x,
                y=values,
                customdata=[[places[run]]] * len(values),
                mode="lines+markers",  # Plotly reports clicks on markers only.
                line={
                    "color": translucent(colour, 0.6),
                    "width": 1,
                    "dash": "dot" if run.left_out else "solid",
                },
                marker={"size": 3, "color": colour},
                hovertemplate=seed_label(run) + ": %{y:.4~g}<extra></extra>",
                legendgroup=chart_text(curve.name),
                showlegend=False,
            )
    if (budgets := analysis.budgets.get(arena)) and budgets.shared_step and budgets.unit == curves[0].unit:
        line = {"color": NEUTRAL, "dash": "dash", "width": 1.5}
        figure.add_vline(x=budgets.shared_step, line=line, showlegend=True, name="Scored here")
    figure.update_yaxes(range=room_around(np.concatenate([curve.seeds.ravel() for curve in curves])))
    metric = str(curves[0].runs[0].metric)
    said = spoken_metric(metric)
    style(figure, x=curves[0].unit.capitalize(), y=chart_text(said if said == metric else said.capitalize()))
    title = {"text": f"<b>{chart_text(arena)}</b>", "font": {"size": 17}, "x": 0}
    return figure.update_layout(showlegend=True, title=title, legend={"x": 1, "xanchor": "right"})


def efficiency_plot(analysis: Analysis) -> go.Figure:
    bands, unit = sample_efficiency(analysis)
    if not bands:
        return _nothing("This needs a history for every algorithm on every shared task.")
    statistic = STATISTIC_NAMES[analysis.options.statistic]
    return style(_bands(analysis, bands), x=unit.capitalize(), y=f"{score_title(analysis)}, {statistic}")


def profile_plot(analysis: Analysis) -> go.Figure:
    bands = profiles(analysis)
    if not bands:
        return _nothing("This needs a task that two algorithms share.")
    figure = _bands(analysis, bands).update_traces(line_shape="hv").update_yaxes(tickformat=".0%")
    return style(figure, x=score_title(analysis), y="Runs above that score")


def _bands(analysis: Analysis, bands: Mapping[str, Band]) -> go.Figure:
    figure, colours = go.Figure(), series_colours(analysis, list(bands))
    for name, band in bands.items():
        _add_band(figure, name, band, colours[name], label(name))
    return figure.update_layout(showlegend=True)


def _add_band(figure: go.Figure, name: str, band: Band, colour: str, legend: str) -> None:
    drawn = np.isfinite(band.value)
    x, value = band.x[drawn], band.value[drawn]
    low, high = (np.where(np.isfinite(edge[drawn]), edge[drawn], value) for edge in (band.low, band.high))
    figure.add_scatter(
        x=np.append(x, x[::-1]),
        y=np.append(high, low[::-1]),
        mode="lines",
        fill="toself",
        fillcolor=translucent(colour, 0.16),
        line={"width": 0},
        hoverinfo="skip",
        legendgroup=chart_text(name),
        showlegend=False,
    )
    figure.add_scatter(
        x=x,
        y=value,
        text=band.runs[drawn].astype(str),
        mode="lines" if len(x) > 1 else "markers",
        line={"color": colour, "width": 3},
        name=legend,
        legendgroup=chart_text(name),
        hovertemplate=f"<b>{label(name)}</b> " + "%{y:.4~g} at %{x:.3~s}, n=%{text}<extra></extra>",
    )


def _mark_counts(figure: go.Figure, curve: LearningCurve, colour: str) -> None:
    """Say how many seeds are left wherever a run has ended early."""
    runs = curve.band.runs
    drops = np.flatnonzero((runs[1:] < runs[:-1]) & (runs[1:] > 0)) + 1
    drops = drops[:: 1 + (len(drops) - 1) // _MOST_COUNT_MARKS] if len(drops) else drops
    if len(drops):
        figure.add_scatter(
            x=curve.band.x[drops],
            y=curve.band.value[drops],
            text=[f"n={count}" for count in runs[drops]],
            mode="markers+text",
            textposition="top center",
            marker={"color": colour, "size": 9, "symbol": "square"},
            hoverinfo="skip",
            legendgroup=chart_text(curve.name),
            showlegend=False,
        )


def _nothing(reason: str) -> go.Figure:
    figure = go.Figure().update_xaxes(visible=False).update_yaxes(visible=False)
    figure.add_annotation(text=reason, showarrow=False, font={"size": 15, "color": NEUTRAL})
    return style(figure)
