"""Final scores with every seed as a dot. A dot's customdata is its run's place in the analysis."""

from collections.abc import Callable, Sequence

import numpy as np
import plotly.graph_objects as go

from rollscope.seeds.analysis.analysis import Analysis, Cell
from rollscope.seeds.analysis.panel import Scale
from rollscope.seeds.analysis.scoring import ScoredRun
from rollscope.seeds.charts.marks import (
    estimate_label,
    label,
    room_around,
    score_title,
    seed_label,
    series_colours,
)
from rollscope.seeds.options import STATISTIC_NAMES
from rollscope.views.theme import chart_text, colours_for, error_bars, style, translucent
from rollscope.wording import number_text

_WIDEST_LABELS = 14


def task_scores(analysis: Analysis, arena: str) -> go.Figure:
    """One task in its own units. There are no bars, since a return has no natural zero."""
    cells = [cell for cell in analysis.cells.values() if cell.arena == arena]
    colours = series_colours(analysis, [run.name for run in analysis.runs if run.arena == arena])
    places = {run: place for place, run in enumerate(analysis.runs)}
    figure = go.Figure()
    for x, cell in enumerate(cells):
        colour = colours[cell.name]
        figure.add_scatter(
            x=[x + 0.18],
            y=[cell.estimate.value],
            error_y=error_bars([cell.estimate], colour),
            mode="markers",
            marker={"symbol": "diamond", "size": 13, "color": colour},
            hovertext=f"<b>{label(cell.name)}</b> {estimate_label(cell.estimate)}",
            hoverinfo="text",
        )
        _add_dots(figure, [(cell, x - 0.12, Scale())], colour, 0.26, places.__getitem__)
    figure.update_xaxes(
        tickvals=list(range(len(cells))),
        ticktext=[label(cell.name) for cell in cells],
        range=[-0.6, len(cells) - 0.4],
        # The chart is narrow, and Plotly drops slanted labels that would leave it.
        tickangle=-90 if sum(len(cell.name) for cell in cells) > _WIDEST_LABELS else 0,
    )
    statistic = STATISTIC_NAMES[analysis.options.statistic_within_task]
    title = {"text": f"Each seed, and the {statistic}", "font": {"size": 15, "weight": 400}, "x": 0}
    return style(figure, y="Score").update_layout(showlegend=False, title=title)


def grouped_bars(analysis: Analysis, arenas: Sequence[str]) -> go.Figure:
    """Tasks on one scale, with groups along the axis and a colour for each bar."""
    swap = analysis.options.bar == "task"
    cells = {
        key[::-1] if swap else key: cell
        for key, cell in analysis.cells.items()
        if cell.arena in analysis.scales and cell.arena in arenas
    }
    bars = list(dict.fromkeys(bar for bar, _ in cells))
    order = analysis.names if swap else analysis.arenas
    members = {group: own for group in order if (own := [bar for bar in bars if (bar, group) in cells])}
    groups = {group: x for x, group in enumerate(members)}
    width = 0.8 / max([2, *map(len, members.values())])
    colours = colours_for(bars) if swap else series_colours(analysis, bars)
    places = {run: place for place, run in enumerate(analysis.runs)}
    figure = go.Figure()
    for bar in bars:
        drawn = [
            (cell, groups[group] + width * (own.index(bar) - (len(own) - 1) / 2), analysis.scales[cell.arena])
            for group, own in members.items()
            if (cell := cells.get((bar, group))) is not None
        ]
        estimates = [cell.estimate for cell, _, _ in drawn]
        figure.add_bar(
            x=[x for _, x, _ in drawn],
            y=[(cell.estimate.value - scale.zero) / scale.unit for cell, _, scale in drawn],
            width=0.92 * width,
            error_y=error_bars(estimates, colours[bar], np.array([scale.unit for _, _, scale in drawn])),
            marker={"color": translucent(colours[bar], 0.3), "line": {"color": colours[bar], "width": 1.5}},
            name=label(bar),
            legendgroup=chart_text(bar),
            hoverinfo="skip",
        )
        _add_dots(figure, drawn, colours[bar], 0.6 * width, places.__getitem__, legend_group=chart_text(bar))
    dots = [analysis.normalised(cell.arena, cell.scores) for cell in cells.values()]
    figure.update_yaxes(range=room_around(np.concatenate([[0], *dots])))
    figure.update_xaxes(tickvals=list(groups.values()), ticktext=[label(group) for group in groups])
    return style(figure, y=score_title(analysis), height=480).update_layout(
        barmode="overlay", showlegend=True
    )


def _add_dots(
    figure: go.Figure,
    drawn: Sequence[tuple[Cell, float, Scale]],
    colour: str,
    spread: float,
    place_of: Callable[[ScoredRun], int],
    legend_group: str | None = None,
) -> None:
    runs = [run for cell, _, _ in drawn for run in cell.runs]
    figure.add_scatter(
        x=np.concatenate(
            [x + spread * ((np.arange(len(cell.runs)) + 0.5) / len(cell.runs) - 0.5) for cell, x, _ in drawn]
        ),
        y=np.concatenate([(cell.scores - scale.zero) / scale.unit for cell, _, scale in drawn]),
        customdata=[[place_of(run)] for run in runs],
        hovertext=[f"{seed_label(run)}: {number_text(run.score)}" for run in runs],
        hoverinfo="text",
        mode="markers",
        marker={"color": colour, "size": 10 if spread > 0.1 else 5, "opacity": 0.8},
        legendgroup=legend_group,
        showlegend=False,
    )
