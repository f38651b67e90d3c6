"""Score against each variation, and a heat map of two. A mark's customdata is [rollout id, seed]."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollscope.robustness.options import Value, value_text, vary_text
from rollscope.robustness.request import Axis
from rollscope.robustness.sweep import Cell, Sweep
from rollscope.stats.intervals import Estimate, interval_text
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    chart_text,
    colours_for,
    error_bars,
    ink_on,
    jitter,
    shaded_cells,
    style,
    translucent,
)

Marked = Sequence[tuple[str, int]]
_COLUMNS, _MOST_DOTS, _MOST_LABELLED = 3, 3000, 150
_RING = {"symbol": "circle-open", "size": 20, "color": HIGHLIGHT, "line": {"width": 3}}
_UNLISTED = {"showlegend": False, "hoverinfo": "skip"}


def score_curves(sweeps: Sequence[Sweep], axes: Sequence[Axis], marked: Marked = ()) -> go.Figure:
    """A panel for each axis. With only one, every episode is a dot."""
    columns = min(len(axes), _COLUMNS)
    rows = math.ceil(len(axes) / columns)
    height = 440 if len(axes) == 1 else 100 + 205 * rows
    figure = make_subplots(
        rows, columns, shared_yaxes="all", horizontal_spacing=0.03, vertical_spacing=70 / height
    )
    series = [sweep.nominal.record.algorithm or sweep.name for sweep in sweeps]
    series = series if len(set(series)) == len(series) else [sweep.name for sweep in sweeps]
    colours = colours_for(series)
    for place, axis in enumerate(axes):
        panel = {"row": place // columns + 1, "col": place % columns + 1}
        for lane, (sweep, own) in enumerate(zip(sweeps, series, strict=True)):
            offset = (lane + 0.5) / len(sweeps) - 0.5
            traces = _curve(sweep, axis, colours[own], marked)
            if len(axes) == 1:
                traces[:0] = _episode_dots(sweep, axis, colours[own], offset, len(sweeps))
            for trace in traces:
                figure.add_trace(trace.update(legendgroup=sweep.nominal.id), **panel)
        figure.update_xaxes(title={"text": chart_text(axis.name), "standoff": 10}, **_ticks(axis), **panel)
        if axis.is_ordered and axis.nominal:
            figure.add_vline(x=axis.nominal, line={"color": NEUTRAL, "width": 1.5}, **panel)
    keys: list[tuple[str, str | None, dict[str, Any]]] = [
        (sweep.name, sweep.nominal.id, {"mode": "lines", "line": {"color": colours[own], "width": 3}})
        for sweep, own in zip(sweeps, series, strict=True)
    ]
    if any(sweep.line for sweep in sweeps):
        keys.append(("Breaking line", None, {"mode": "lines", "line": {"color": NEUTRAL, "dash": "dot"}}))
        keys.append(
            ("Broken", None, {"mode": "markers", "marker": {"color": NEUTRAL, "symbol": "x", "size": 11}})
        )
    for name, group, look in keys:
        figure.add_scatter(x=[None], y=[None], name=chart_text(name), legendgroup=group, **look)
    metric = sweeps[0].nominal.metric
    figure.update_legends(tracegroupgap=0)
    style(figure, height=height).update_yaxes(tickformat=".0%" if metric.is_rate else None)
    return figure.update_yaxes(title_text=chart_text(metric.label[:1].upper() + metric.label[1:]), col=1)


def _curve(sweep: Sweep, axis: Axis, colour: str, marked: Marked) -> list[go.Scatter]:
    cells = _scored(sweep.curve(axis.name))
    points = [(_place(axis, cell.vary[axis.name]), cell) for cell in cells]
    if axis.is_ordered and axis.nominal is not None and axis.nominal not in axis.values:
        plain = Cell(vary={axis.name: axis.nominal}, rollout=sweep.nominal, verdict=None)
        points = sorted(
            [*points, *((float(axis.nominal), one) for one in _scored([plain]))], key=lambda one: one[0]
        )
    if not points:
        return []
    places, cells = [place for place, _ in points], [cell for _, cell in points]
    means = [_score(cell) for cell in cells]
    is_broken = [cell.verdict == "broken" for cell in cells]
    curve = go.Scatter(
        x=places,
        y=[mean.value for mean in means],
        error_y=error_bars(means, translucent(colour, 0.6)),
        mode="lines+markers" if axis.is_ordered else "markers",
        line={"color": colour, "width": 2.5},
        marker={
            "symbol": ["x" if one else "circle" for one in is_broken],
            "size": [13 if one else 9 for one in is_broken],
            "opacity": 1,
            "line": {"width": 0},
        },
        customdata=[_point(cell) for cell in cells],
        hovertext=[_hover(sweep, cell) for cell in cells],
        hoverinfo="text",
        showlegend=False,
    )
    ringed = [(place, _score(cell).value) for place, cell in points if cell.rollout.id in dict(marked)]
    traces = [
        curve,
        go.Scatter(
            x=[x for x, _ in ringed], y=[y for _, y in ringed], mode="markers", marker=_RING, **_UNLISTED
        ),
    ]
    if sweep.level is not None:
        dotted = {"color": colour, "dash": "dot", "width": 1.5}
        traces.insert(
            0,
            go.Scatter(
                x=[places[0], places[-1]], y=[sweep.level] * 2, mode="lines", line=dotted, **_UNLISTED
            ),
        )
    return traces


def _episode_dots(sweep: Sweep, axis: Axis, colour: str, offset: float, lanes: int) -> list[go.Scatter]:
    cells, places = _scored(sweep.curve(axis.name)), [_place(axis, value) for value in axis.values]
    width = min(0.6 * min(np.diff(places), default=1), 0.08 * (np.ptp(places) or 1))
    most, text = max(_MOST_DOTS // (lanes * len(places)), 5), sweep.nominal.metric.text
    dots = [(cell, *pair) for cell in cells for pair in list(cell.rollout.by_seed().items())[:most]]
    scatter = go.Scatter(
        x=[
            _place(axis, cell.vary[axis.name]) + width * (offset + float(jitter(seed)) / lanes)
            for cell, seed, _ in dots
        ],
        y=[score for _, _, score in dots],
        mode="markers",
        marker={"color": colour, "size": 6, "opacity": 0.35},
        customdata=[[cell.rollout.id, seed] for cell, seed, _ in dots],
        hovertext=[
            f"{chart_text(vary_text(cell.vary))}<br>seed {seed}: {text(score)}" for cell, seed, score in dots
        ],
        hoverinfo="text",
        showlegend=False,
    )
    return [scatter]


def heat_map(sweep: Sweep, everyone: Sequence[Sweep], marked: Marked = ()) -> go.Figure:
    """Darker is better. The maps of `everyone` share one scale."""
    across, up = sweep.plan.axes
    metric, cells = sweep.nominal.metric, _scored(sweep.grid)
    scale = [metric.sign * _score(cell).value for one in everyone for cell in _scored(one.grid)] or [0.0]
    xs, ys = ([axis.values.index(cell.vary[axis.name]) for cell in cells] for axis in (across, up))
    shades = np.full((len(up.values), len(across.values)), np.nan)
    spread = np.ptp(scale)
    shades[ys, xs] = [
        (metric.sign * _score(cell).value - min(scale)) / spread if spread else 1 for cell in cells
    ]
    height = min(640, max(260, 110 + 62 * len(up.values)))
    labels = [metric.text(_score(cell).value) if shades.size <= _MOST_LABELLED else "" for cell in cells]
    labels = [
        f"{text} ✕" if cell.verdict == "broken" else text for text, cell in zip(labels, cells, strict=True)
    ]
    figure = go.Figure(shaded_cells(shades, gap=3))
    # A heat map's own cells cannot be selected, so clear markers over them take the clicks.
    figure.add_scatter(
        x=xs,
        y=ys,
        mode="markers+text",
        marker={"symbol": "square", "size": (height - 110) / len(up.values), "color": "rgba(0,0,0,0)"},
        text=labels,
        textfont={"size": 16 if max(shades.shape) < 9 else 11, "color": list(map(ink_on, shades[ys, xs]))},
        unselected={"textfont": {"color": None}},
        customdata=[_point(cell) for cell in cells],
        hovertext=[_hover(sweep, cell) for cell in cells],
        hoverinfo="text",
        showlegend=False,
    )
    for x, y, cell in zip(xs, ys, cells, strict=True):
        if cell.rollout.id in dict(marked):
            corners = {"x0": x - 0.49, "x1": x + 0.49, "y0": y - 0.48, "y1": y + 0.48}
            figure.add_shape(corners, type="rect", line={"color": HIGHLIGHT, "width": 4})
    style(figure, x=chart_text(across.name), y=chart_text(up.name), height=height)
    figure.update_xaxes(_named(across), showgrid=False).update_yaxes(_named(up), showgrid=False)
    title = f"{sweep.name}: mean {metric.label}" + (", ✕ where broken" if sweep.line else "")
    return figure.update_layout(
        hoverdistance=200, title={"text": chart_text(title), "font": {"size": 15}, "x": 0}
    )


def _scored(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.score]


def _score(cell: Cell) -> Estimate:
    assert cell.score is not None
    return cell.score


def _point(cell: Cell) -> list[Any]:
    return [cell.rollout.id, cell.rollout.seed_of("median")]


def _hover(sweep: Sweep, cell: Cell) -> str:
    text, score = cell.rollout.metric.text, _score(cell)
    lines = [
        vary_text(cell.vary),
        f"{text(score.value)} {interval_text(score, 'episode', text)}",
        cell.verdict,
    ]
    return "<br>".join([f"<b>{chart_text(sweep.name)}</b>", *map(chart_text, filter(None, lines))])


def _place(axis: Axis, value: Value) -> float:
    return float(value) if axis.is_ordered else axis.values.index(value)


def _ticks(axis: Axis) -> dict[str, Any]:
    return {} if axis.is_ordered else _named(axis)


def _named(axis: Axis) -> dict[str, Any]:
    count = len(axis.values)
    return {
        "tickvals": list(range(count)),
        "ticktext": [chart_text(value_text(one)) for one in axis.values],
        "range": [-0.5, count - 0.5],
    }
