"""Teams' returns against the baselines', and the cross-play matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np
import plotly.graph_objects as go

from rollscope.stats.intervals import Estimate, interval_text
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    chart_text,
    click_data,
    colours_for,
    error_bars,
    ink_on,
    jitter,
    shaded_cells,
    style,
    translucent,
)
from rollscope.wording import number_text

_MOST_DOTS_A_TEAM = 200
_MOST_WITH_INTERVALS, _MOST_IN_LARGE_TYPE = 4, 8
_DOTS_FROM, _DOTS_TO, _INTERVAL_AT = -0.34, 0.16, 0.32


@dataclass(frozen=True, kw_only=True)
class GroupReturns:
    name: str
    series: str
    teams: Mapping[str, Mapping[int, float]]
    """Each team's returns, by seed."""
    mean: Estimate
    score: str
    is_baseline: bool


def team_returns(groups: Sequence[GroupReturns], marked: tuple[str, int] | None = None) -> go.Figure:
    """A row for each algorithm: a lane of dots for each of its teams, and beneath them its interval.

    A dot's customdata is [team, seed].
    """
    figure, colours = go.Figure(), colours_for(group.series for group in groups)
    for row, group in enumerate(groups):
        _add_dots(figure, group, row, colours[group.series], marked)
        figure.add_scatter(
            x=[group.mean.value],
            y=[row + _INTERVAL_AT],
            error_x=error_bars([group.mean], colours[group.series]) | {"thickness": 3.5},
            mode="markers",
            marker={"symbol": "diamond", "size": 13, "color": colours[group.series]},
            hovertext=f"<b>{chart_text(group.name)}</b><br>mean {group.score}",
            hoverinfo="text",
            showlegend=False,
        )
    keys = {"Episode": {"size": 8, "opacity": 0.6}, "Mean, 95% interval": {"symbol": "diamond", "size": 13}}
    for name, marker in keys.items():
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, marker_color=NEUTRAL, name=name)
    if bar := [group.mean.value for group in groups if group.is_baseline]:
        line = {"color": translucent(NEUTRAL, 0.9), "dash": "dash", "width": 1.5}
        figure.add_vline(x=max(bar), line=line, layer="below", showlegend=True, name="Better baseline")
    style(figure, x="Return, mean over the agents", height=max(330, 110 + 52 * len(groups)))
    figure.update_yaxes(
        tickvals=list(range(len(groups))),
        ticktext=[chart_text(group.name) for group in groups],
        range=[len(groups) - 0.45, -0.55],
        showgrid=False,
    )
    figure.update_xaxes(showgrid=True)
    return figure.update_legends(xref="container", yref="container", yanchor="top", itemclick=False)


def _add_dots(
    figure: go.Figure, group: GroupReturns, row: int, colour: str, marked: tuple[str, int] | None
) -> None:
    dots = [
        (team, seed, value, (lane + 0.5 + 0.7 * float(jitter(seed))) / len(group.teams))
        for lane, (team, returns) in enumerate(group.teams.items())
        for place, (seed, value) in enumerate(returns.items())
        if place < _MOST_DOTS_A_TEAM or (team, seed) == marked
    ]
    heights = [row + _DOTS_FROM + (_DOTS_TO - _DOTS_FROM) * depth for *_, depth in dots]
    figure.add_scatter(
        x=[value for _, _, value, _ in dots],
        y=heights,
        mode="markers",
        marker={"color": colour, "size": 7, "opacity": 0.5},
        customdata=click_data([(team, seed) for team, seed, _, _ in dots]),
        hovertext=[
            f"<b>{chart_text(team)}</b><br>episode {seed}: {number_text(value)}"
            for team, seed, value, _ in dots
        ],
        hoverinfo="text",
        showlegend=False,
    )
    for (team, seed, value, _), height in zip(dots, heights, strict=True):
        if (team, seed) == marked:
            ring = {"symbol": "circle-open", "size": 17, "color": HIGHLIGHT, "line": {"width": 3}}
            figure.add_scatter(
                x=[value], y=[height], mode="markers", marker=ring, hoverinfo="skip", showlegend=False
            )


def crossplay_matrix(
    teams: Sequence[str],
    means: Sequence[Sequence[Estimate | None]],
    floor: float | None,
    marked: tuple[str, str] | None = None,
) -> go.Figure:
    """The palest shade is the baseline's return, `floor`, so that small differences look small.

    A cell's customdata is [host, guest].
    """
    values = np.array([[np.nan if mean is None else mean.value for mean in row] for row in means])
    known = [*values[np.isfinite(values)], *([] if floor is None else [floor])] or [0]
    shades = (values - min(known)) / (np.ptp(known) or 1)
    cells = [(row, column) for row in range(len(teams)) for column in range(len(teams))]
    roomy, with_intervals = len(teams) <= _MOST_IN_LARGE_TYPE, len(teams) <= _MOST_WITH_INTERVALS
    side = 88 if len(teams) <= 3 else 54 if with_intervals else 44 if roomy else 34
    figure = go.Figure(shaded_cells(shades, gap=3))
    # A heat map's own cells cannot be selected, so clear markers over them take the clicks.
    figure.add_scatter(
        x=[column for _, column in cells],
        y=[row for row, _ in cells],
        mode="markers+text",
        marker={"symbol": "square", "size": side - 6, "color": "rgba(0,0,0,0)"},
        text=[_cell_text(means[row][column], row == column, with_intervals) for row, column in cells],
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


def _cell_text(mean: Estimate | None, is_own: bool, with_interval: bool) -> str:
    if mean is None:
        return "–"
    text = f"<b>{number_text(mean.value)}</b>" if is_own else number_text(mean.value)
    if not with_interval or mean.high is None:
        return text
    interval = f"{number_text(mean.low)} to {number_text(mean.high)}"
    return f'{text}<br><span style="font-size:12px">{interval}</span>'


def _hover(host: str, guest: str, mean: Estimate | None) -> str:
    who = "with its own agents" if host == guest else f"with one agent of {chart_text(guest)}"
    score = "no episodes" if mean is None else f"{number_text(mean.value)} {interval_text(mean, 'episode')}"
    return f"<b>{chart_text(host)}</b><br>{who}<br>{score}"


def _outline(figure: go.Figure, row: int, column: int, colour: str, width: int) -> None:
    corners = {"x0": column - 0.48, "x1": column + 0.48, "y0": row - 0.48, "y1": row + 0.48}
    figure.add_shape(type="rect", line={"color": colour, "width": width}, **corners)
