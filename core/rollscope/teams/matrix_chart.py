"""The cross-play matrix. A cell's customdata is [host, guest]."""

from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
import plotly.graph_objects as go

from rollscope.stats.intervals import Estimate, interval_text
from rollscope.views.heat_map import ink_on, shaded_cells
from rollscope.views.theme import HIGHLIGHT, NEUTRAL, chart_text, style
from rollscope.wording import number_text

_MOST_WITH_INTERVALS = 8


def crossplay_matrix(
    teams: Sequence[str],
    means: Sequence[Sequence[Estimate | None]],
    floor: float | None,
    marked: tuple[str, str] | None = None,
) -> go.Figure:
    """The palest shade is the baseline's return, `floor`, so that small differences look small."""
    values = np.array([[np.nan if mean is None else mean.value for mean in row] for row in means])
    known = [*values[np.isfinite(values)], *([] if floor is None else [floor])] or [0]
    shades = (values - min(known)) / (np.ptp(known) or 1)
    cells = [(row, column) for row in range(len(teams)) for column in range(len(teams))]
    roomy = len(teams) <= _MOST_WITH_INTERVALS
    side = 88 if len(teams) <= 3 else 54 if roomy else 34
    figure = go.Figure(shaded_cells(shades, gap=3))
    # A heat map's own cells cannot be selected, so clear markers over them take the clicks.
    figure.add_scatter(
        x=[column for _, column in cells],
        y=[row for row, _ in cells],
        mode="markers+text",
        marker={"symbol": "square", "size": side - 6, "color": "rgba(0,0,0,0)"},
        text=[_cell_text(means[row][column], row == column, roomy) for row, column in cells],
        textfont={"size": 16 if roomy else 11, "color": [ink_on(shades[cell]) for cell in cells]},
        unselected={"textfont": {"color": None}},
        customdata=[[teams[row], teams[column]] for row, column in cells],
        hovertext=[_hover(teams[row], teams[column], means[row][column]) for row, column in cells],
        hoverinfo="text",
        showlegend=False,
    )
    for place in range(len(teams)):
        _outline(figure, place, place, NEUTRAL, 2)
    if marked is not None:
        _outline(figure, teams.index(marked[0]), teams.index(marked[1]), HIGHLIGHT, 4)
    style(figure, x="Guest: one agent from team", height=80 + side * len(teams))
    letters = ascii_uppercase[: len(teams)]
    hosts = [f"{chart_text(team)}  <b>{letter}</b>" for team, letter in zip(teams, letters, strict=True)]
    axis = {"tickvals": list(range(len(teams))), "showgrid": False, "ticks": ""}
    guests = [f"<b>{letter}</b>" for letter in letters]
    figure.update_xaxes(**axis, ticktext=guests, side="top", range=[-0.5, len(teams) - 0.5])
    figure.update_yaxes(**axis, ticktext=hosts, tickfont_size=13, range=[len(teams) - 0.5, -0.5])
    return figure.update_layout(hoverdistance=100)


def _cell_text(mean: Estimate | None, is_own: bool, roomy: bool) -> str:
    if mean is None:
        return "–"
    text = f"<b>{number_text(mean.value)}</b>" if is_own else number_text(mean.value)
    if not roomy or mean.high is None:
        return text
    return (
        f'{text}<br><span style="font-size:12px">{number_text(mean.low)} to {number_text(mean.high)}</span>'
    )


def _hover(host: str, guest: str, mean: Estimate | None) -> str:
    who = "with its own agents" if host == guest else f"with one agent of {chart_text(guest)}"
    score = "no episodes" if mean is None else f"{number_text(mean.value)} {interval_text(mean, 'episode')}"
    return f"<b>{chart_text(host)}</b><br>{who}<br>{score}"


def _outline(figure: go.Figure, row: int, column: int, colour: str, width: int) -> None:
    corners = {"x0": column - 0.48, "x1": column + 0.48, "y0": row - 0.48, "y1": row + 0.48}
    figure.add_shape(type="rect", line={"color": colour, "width": width}, **corners)
