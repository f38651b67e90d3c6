"""Teams' returns against the baselines'. A dot's customdata is [team, seed]."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import plotly.graph_objects as go

from rollscope.stats.intervals import Estimate
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    chart_text,
    colours_for,
    error_bars,
    jitter,
    style,
    translucent,
)
from rollscope.wording import number_text

_MOST_DOTS_A_TEAM = 200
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
    """A row for each algorithm: a lane of dots for each of its teams, and beneath them its interval."""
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
    _add_key(figure, "Episode", {"size": 8, "opacity": 0.6})
    _add_key(figure, "Mean, 95% interval", {"symbol": "diamond", "size": 13})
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
        customdata=[[team, seed] for team, seed, _, _ in dots],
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


def _add_key(figure: go.Figure, name: str, marker: dict[str, object]) -> None:
    figure.add_scatter(x=[None], y=[None], mode="markers", marker={**marker, "color": NEUTRAL}, name=name)
