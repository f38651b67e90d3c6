"""Charts of composed levels: the sweep's heat map, the comparison of methods, and the field of subgoals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go

from rollscope.hierarchy.scores import SubgoalField
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    PALETTE,
    chart_text,
    ink_on,
    shaded_cells,
    style,
    translucent,
)

_SUBGOAL, _TARGET = PALETTE[4], PALETTE[2]
_ARROW_SHARE = 0.06


@dataclass(frozen=True, kw_only=True)
class CellScore:
    row: str
    column: str
    mean: float | None
    values: Sequence[float]
    """One for each pair of runs."""
    text: str
    incomplete: bool


def sweep_heat_map(cells: Sequence[CellScore], is_rate: bool, marked: int | None = None) -> go.Figure:
    """Rates share one colour scale. Returns are shaded within each column, since tasks differ in scale."""
    rows = list(dict.fromkeys(cell.row for cell in cells))
    columns = list(dict.fromkeys(cell.column for cell in cells))
    places = [(columns.index(cell.column), rows.index(cell.row)) for cell in cells]
    shades = np.full((len(rows), len(columns)), np.nan)
    for (x, y), cell in zip(places, cells, strict=True):
        if cell.mean is not None:
            column = [0, *(one.mean for one in cells if one.column == cell.column and one.mean is not None)]
            shades[y, x] = cell.mean if is_rate else (cell.mean - min(column)) / (np.ptp(column) or 1)
    xs, ys = zip(*places, strict=True)
    inks = [ink_on(shade) for shade in shades[ys, xs]]
    height = min(900, max(250, 110 + 105 * len(rows)))
    figure = go.Figure(shaded_cells(shades, gap=6))
    # A heat map's own cells cannot be selected, so clear markers over them take the clicks.
    figure.add_scatter(
        x=xs,
        y=ys,
        mode="markers+text",
        marker={"symbol": "square", "size": min(95, (height - 110) / len(rows)), "color": "rgba(0,0,0,0)"},
        text=[_cell_label(cell) for cell in cells],
        textfont={"size": 22 if len(columns) < 3 else 16 if len(columns) < 5 else 12, "color": inks},
        unselected={"textfont": {"color": None}},
        customdata=[[index] for index in range(len(cells))],
        hovertext=[
            f"{chart_text(cell.row)} under {chart_text(cell.column)}<br>{cell.text}" for cell in cells
        ],
        hoverinfo="text",
        showlegend=False,
    )
    if marked is not None:
        x, y = places[marked]
        corners = {"x0": x - 0.49, "x1": x + 0.49, "y0": y - 0.48, "y1": y + 0.48}
        figure.add_shape(corners, type="rect", line={"color": HIGHLIGHT, "width": 4})
    style(figure, x="High level", y="Low level", height=height)
    figure.update_xaxes(_named_axis(columns), side="top", range=[-0.5, len(columns) - 0.5])
    figure.update_yaxes(_named_axis(rows), range=[len(rows) - 0.5, -0.5])
    return figure.update_layout(hoverdistance=200)


def _cell_label(cell: CellScore) -> str:
    mean, bracket, spread = cell.text.partition(" (")
    mark = " !" if cell.incomplete and cell.values else ""
    return f'{mean}{mark}<br><span style="font-size:12px">({spread}</span>' if bracket else mean + mark


def method_bars(cells: Sequence[CellScore], is_rate: bool, marked: int | None = None) -> go.Figure:
    """A bar for each method's mean, and a dot for each of its seeds."""
    indices = list(range(len(cells)))
    # Spread across the bar, so that seeds with equal scores do not hide one another.
    dots = [
        (value, index, 0.6 * ((place + 0.5) / len(cell.values) - 0.5))
        for index, cell in enumerate(cells)
        for place, value in enumerate(cell.values)
    ]
    frames = {"color": HIGHLIGHT, "width": [3 * (index == marked) for index in indices]}
    figure = go.Figure().add_bar(
        x=[cell.mean for cell in cells],
        y=indices,
        orientation="h",
        width=0.6,
        marker={"color": translucent(PALETTE[0], 0.45), "line": frames},
        customdata=[[index] for index in indices],
        hovertext=[f"{chart_text(cell.row)}<br>{cell.text}" for cell in cells],
        hoverinfo="text",
        name="mean",
    )
    figure.add_scatter(
        x=[value for value, _, _ in dots],
        y=[index + shift for _, index, shift in dots],
        mode="markers",
        marker={"size": 11, "color": PALETTE[0], "line": {"color": "white", "width": 1}},
        customdata=[[index] for _, index, _ in dots],
        hoverinfo="x",
        name="one seed",
    )
    style(figure, x="Success rate" if is_rate else "Mean return", height=110 + 58 * len(cells))
    labels = [f"{chart_text(cell.row)}<br><b>{cell.text}</b>" for cell in cells]
    figure.update_yaxes(tickvals=indices, ticktext=labels, range=[len(cells) - 0.5, -0.5], showgrid=False)
    axis = {"range": [-0.03, 1.03], "tickformat": ".0%"} if is_rate else {}
    return figure.update_xaxes(axis, showgrid=True)


def subgoal_arrows(field: SubgoalField) -> go.Figure:
    """Arrows are all shortened alike, so that they do not cross."""
    left, bottom, right, top = field.bounds
    arrows = np.array(field.arrows).reshape(-1, 4)
    scale = _ARROW_SHARE * max(right - left, top - bottom) / field.delta_max
    tails, heads = arrows[:, :2] - arrows[:, 2:] * scale / 2, arrows[:, :2] + arrows[:, 2:] * scale / 2
    path = np.stack([tails, heads, np.full_like(tails, np.nan)], axis=1).reshape(-1, 2)
    head = {"symbol": "arrow", "angleref": "previous", "color": _SUBGOAL, "opacity": 1, "line": {"width": 0}}
    figure = go.Figure().add_scatter(
        x=path[:, 0],
        y=path[:, 1],
        mode="lines+markers",
        line={"color": _SUBGOAL, "width": 2},
        marker={**head, "size": [0, 9, 0] * len(arrows)},
        hoverinfo="skip",
    )
    for x0, y0, x1, y1 in field.walls:
        corners = {"x0": x0, "y0": y0, "x1": x1, "y1": y1}
        figure.add_shape(corners, type="rect", fillcolor=NEUTRAL, line_width=0, layer="below")
    (x, y), radius = field.target, field.target_radius
    figure.add_shape(
        {"x0": x - radius, "y0": y - radius, "x1": x + radius, "y1": y + radius},
        type="rect" if field.square_target else "circle",
        fillcolor=translucent(_TARGET, 0.3),
        line={"color": _TARGET, "width": 3},
    )
    style(figure, height=400)
    figure.update_xaxes(range=[left, right], constrain="domain", showgrid=False)
    return figure.update_yaxes(range=[bottom, top], scaleanchor="x", constrain="domain", showgrid=False)


def _named_axis(names: Sequence[str]) -> dict[str, Any]:
    return {"tickvals": list(range(len(names))), "ticktext": list(map(chart_text, names)), "showgrid": False}
