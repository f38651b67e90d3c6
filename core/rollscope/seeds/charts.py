"""The charts of a comparison. A seed's dot or line has its run's place in the analysis as customdata."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollscope.formats.logs.names import spoken, spoken_metric
from rollscope.formats.names import run_name
from rollscope.seeds.analysis.analysis import Analysis, SeedScores
from rollscope.seeds.analysis.curves import LearningCurve, learning_curves, profiles, sample_efficiency
from rollscope.seeds.analysis.panel import Scale
from rollscope.seeds.analysis.scoring import ScoredRun
from rollscope.seeds.options import STATISTIC_NAMES
from rollscope.stats.aggregates import Band
from rollscope.stats.intervals import Estimate
from rollscope.stats.methods import Statistic
from rollscope.views.theme import NEUTRAL, PALETTE, chart_text, colours_for, error_bars, style, translucent
from rollscope.wording import number_text

_LONGEST_LABEL = 32
_WIDEST_LABELS = 14
_MOST_SEED_LINES = 30
_MOST_COUNT_MARKS = 4
_TITLES: dict[Statistic, str] = {
    "iqm": "IQM",
    "mean": "Mean",
    "median": "Median",
    "optimality_gap": "Optimality gap",
}
_MOST_PAIRS = 12


def _label(name: str) -> str:
    text = spoken(name)
    return chart_text(text if len(text) <= _LONGEST_LABEL else f"{text[:14]}…{text[15 - _LONGEST_LABEL :]}")


def _series_colours(analysis: Analysis, names: Sequence[str]) -> dict[str, str]:
    """The panel's colours are settled first, so that they are the same in every chart."""
    colours = colours_for(analysis.panel.names)
    return colours | colours_for((name for name in names if name not in colours), colours.values())


def _score_title(analysis: Analysis) -> str:
    normalise = analysis.options.normalise
    return "Score" if normalise == "none" else f"Score ({normalise} scale)"


def _seed_label(run: ScoredRun) -> str:
    seed = run_name(run.log.path) if run.log.seed is None else f"seed {run.log.seed}"
    return f"<b>{_label(run.name)}</b>, {chart_text(seed)}"


def _estimate_label(found: Estimate) -> str:
    interval = "" if found.low is None else f" ({number_text(found.low)} to {number_text(found.high)})"
    return f"{number_text(found.value)}{interval}, n={found.n}"


def _room_around(heights: Any) -> list[float] | None:
    """An axis range. The interval of two seeds is so wide that it would flatten everything else."""
    low, high = float(np.nanmin(heights)), float(np.nanmax(heights))
    return [low - 0.3 * (high - low), high + 0.3 * (high - low)] if high > low else None


def task_scores(analysis: Analysis, task: str) -> go.Figure:
    """One task in its own units. There are no bars, since a return has no natural zero."""
    cells = [cell for cell in analysis.cells.values() if cell.task == task]
    colours = _series_colours(analysis, [run.name for run in analysis.runs if run.task == task])
    figure = go.Figure()
    for x, cell in enumerate(cells):
        colour = colours[cell.name]
        figure.add_scatter(
            x=[x + 0.18],
            y=[cell.estimate.value],
            error_y=error_bars([cell.estimate], colour),
            mode="markers",
            marker={"symbol": "diamond", "size": 13, "color": colour},
            hovertext=f"<b>{_label(cell.name)}</b> {_estimate_label(cell.estimate)}",
            hoverinfo="text",
        )
        _add_dots(figure, [(cell, x - 0.12, Scale())], colour, 0.26, analysis.places)
    figure.update_xaxes(
        tickvals=list(range(len(cells))),
        ticktext=[_label(cell.name) for cell in cells],
        range=[-0.6, len(cells) - 0.4],
        # The chart is narrow, and Plotly drops slanted labels that would leave it.
        tickangle=-90 if sum(len(cell.name) for cell in cells) > _WIDEST_LABELS else 0,
    )
    statistic = STATISTIC_NAMES[analysis.options.statistic_within_task]
    title = {"text": f"Each seed, and the {statistic}", "font": {"size": 15, "weight": 400}, "x": 0}
    return style(figure, y="Score").update_layout(showlegend=False, title=title)


def grouped_bars(analysis: Analysis, tasks: Sequence[str]) -> go.Figure:
    """Tasks on one scale, with groups along the axis and a colour for each bar. One task keeps its units."""
    swap, is_alone = analysis.options.bar == "task", len(tasks) == 1
    scales = {tasks[0]: Scale()} if is_alone else analysis.scales
    cells = {
        key[::-1] if swap else key: cell
        for key, cell in analysis.cells.items()
        if cell.task in scales and cell.task in tasks
    }
    bars = list(dict.fromkeys(bar for bar, _ in cells))
    order = analysis.names if swap else analysis.tasks
    members = {group: own for group in order if (own := [bar for bar in bars if (bar, group) in cells])}
    groups = {group: x for x, group in enumerate(members)}
    width = 0.8 / max([2, *map(len, members.values())])
    colours = colours_for(bars) if swap else _series_colours(analysis, bars)
    figure = go.Figure()
    for bar in bars:
        drawn = [
            (cell, groups[group] + width * (own.index(bar) - (len(own) - 1) / 2), scales[cell.task])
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
            name=_label(bar),
            legendgroup=chart_text(bar),
            hoverinfo="skip",
        )
        _add_dots(figure, drawn, colours[bar], 0.6 * width, analysis.places, legend_group=chart_text(bar))
    dots = [(cell.scores - scales[cell.task].zero) / scales[cell.task].unit for cell in cells.values()]
    heights = np.concatenate([[0], *dots])
    if room := _room_around(heights):
        # Bars stand on zero, so its empty side needs only enough for a dot that lies there.
        edge = 0.02 * (room[1] - room[0])
        room = [room[0] if (heights < 0).any() else -edge, room[1] if (heights > 0).any() else edge]
    figure.update_yaxes(range=room)
    figure.update_xaxes(tickvals=list(groups.values()), ticktext=[_label(group) for group in groups])
    style(figure, y="Score" if is_alone else _score_title(analysis), height=480)
    return figure.update_layout(barmode="overlay", showlegend=True)


def _add_dots(
    figure: go.Figure,
    drawn: Sequence[tuple[SeedScores, float, Scale]],
    colour: str,
    spread: float,
    places: Mapping[ScoredRun, int],
    legend_group: str | None = None,
) -> None:
    runs = [run for cell, _, _ in drawn for run in cell.runs]
    figure.add_scatter(
        x=np.concatenate(
            [x + spread * ((np.arange(len(cell.runs)) + 0.5) / len(cell.runs) - 0.5) for cell, x, _ in drawn]
        ),
        y=np.concatenate([(cell.scores - scale.zero) / scale.unit for cell, _, scale in drawn]),
        customdata=[[places[run]] for run in runs],
        hovertext=[f"{_seed_label(run)}: {number_text(run.score)}" for run in runs],
        hoverinfo="text",
        mode="markers",
        marker={"color": colour, "size": 10 if spread > 0.1 else 5, "opacity": 0.8},
        legendgroup=legend_group,
        showlegend=False,
    )


def task_curves(analysis: Analysis, task: str, *, smoothing: float, each_seed: bool) -> go.Figure:
    curves = learning_curves(analysis, task, smoothing)
    if not curves:
        return _nothing("These runs give final scores, and no history to draw.")
    colours = _series_colours(analysis, [run.name for run in analysis.runs if run.task == task])
    figure = go.Figure()
    for curve in curves:
        colour = colours[curve.name]
        _add_band(figure, curve.name, curve.band, colour, f"{_label(curve.name)} (n={len(curve.runs)})")
        _mark_counts(figure, curve, colour)
        for run, values in zip(curve.runs[:_MOST_SEED_LINES] if each_seed else (), curve.seeds, strict=False):
            dash = "dot" if run.left_out else "solid"
            figure.add_scatter(
                x=curve.band.x,
                y=values,
                customdata=[[analysis.places[run]]] * len(values),
                mode="lines+markers",  # Plotly reports clicks on markers only.
                line={"color": translucent(colour, 0.6), "width": 1, "dash": dash},
                marker={"size": 3, "color": colour},
                hovertemplate=_seed_label(run) + ": %{y:.4~g}<extra></extra>",
                legendgroup=chart_text(curve.name),
                showlegend=False,
            )
    if (budgets := analysis.budgets.get(task)) and budgets.shared_step and budgets.unit == curves[0].unit:
        line = {"color": NEUTRAL, "dash": "dash", "width": 1.5}
        figure.add_vline(x=budgets.shared_step, line=line, showlegend=True, name="Scored here")
    figure.update_yaxes(range=_room_around(np.concatenate([curve.seeds.ravel() for curve in curves])))
    metric = str(curves[0].runs[0].metric)
    said = spoken_metric(metric)
    style(figure, x=curves[0].unit.capitalize(), y=chart_text(said if said == metric else said.capitalize()))
    title = {"text": f"<b>{chart_text(task)}</b>", "font": {"size": 17}, "x": 0}
    return figure.update_layout(showlegend=True, title=title, legend={"x": 1, "xanchor": "right"})


def efficiency_plot(analysis: Analysis) -> go.Figure:
    bands, unit = sample_efficiency(analysis)
    if not bands:
        return _nothing("This needs a history for every algorithm on every shared task.")
    statistic = STATISTIC_NAMES[analysis.options.statistic]
    return style(_bands(analysis, bands), x=unit.capitalize(), y=f"{_score_title(analysis)}, {statistic}")


def profile_plot(analysis: Analysis) -> go.Figure:
    bands = profiles(analysis)
    if not bands:
        return _nothing("This needs a task that two algorithms share.")
    figure = _bands(analysis, bands).update_traces(line_shape="hv").update_yaxes(tickformat=".0%")
    return style(figure, x=_score_title(analysis), y="Runs above that score")


def _bands(analysis: Analysis, bands: Mapping[str, Band]) -> go.Figure:
    figure, colours = go.Figure(), _series_colours(analysis, list(bands))
    for name, band in bands.items():
        _add_band(figure, name, band, colours[name], _label(name))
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
        hovertemplate=f"<b>{_label(name)}</b> " + "%{y:.4~g} at %{x:.3~s}, n=%{text}<extra></extra>",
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


def interval_plot(analysis: Analysis) -> go.Figure:
    # The gap is measured from a score of 1, which only normalised scores give a meaning.
    has_gap = analysis.options.normalise != "none" and not analysis.options.lower_is_better
    shown = [name for name in _TITLES if name != "optimality_gap" or has_gap]
    titles = [_TITLES[statistic] for statistic in shown]
    figure = make_subplots(cols=len(shown), shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.04)
    names, colours = analysis.panel.names, _series_colours(analysis, ())
    for column, statistic in enumerate(shown, start=1):
        for name, found in analysis.aggregate(statistic).items():
            figure.add_trace(_interval(found, names.index(name), colours[name]), row=1, col=column)
    _name_rows(figure, [_label(name) for name in names])
    figure.update_xaxes(title_text=_score_title(analysis), showgrid=True)
    if has_gap:
        figure.update_xaxes(title_text="Lower is better", col=len(shown))
    return style(figure, height=120 + 40 * len(names))


def improvement_plot(analysis: Analysis) -> go.Figure:
    """Where there are many pairs, the closest ones: the matrix already shows the clear ones."""
    pairs = sorted(analysis.improvements().items(), key=lambda pair: pair[1].value)[:_MOST_PAIRS][::-1]
    colours = _series_colours(analysis, ())
    figure = go.Figure([_interval(found, row, colours[pair[0]]) for row, (pair, found) in enumerate(pairs)])
    _name_rows(figure, [f"{_label(first)} over {_label(second)}" for (first, second), _ in pairs])
    figure.add_vline(x=0.5, line={"color": NEUTRAL, "dash": "dash", "width": 1.5})
    figure.update_xaxes(range=[0, 1.02], tickformat=".0%", showgrid=True)
    return style(figure, x="Chance that one run beats the other", height=max(260, 120 + 32 * len(pairs)))


def win_matrix(analysis: Analysis) -> go.Figure:
    """On how many shared tasks the row beats the column, after the correction for multiple tests."""
    names, tasks = analysis.panel.names, len(analysis.panel.tasks)
    decided = [duel for duel in analysis.duels if duel.decided and duel.task in analysis.panel.tasks]
    wins = Counter((duel.ahead, duel.behind) for duel in decided)
    counts = [[None if row == column else wins[row, column] for column in names] for row in names]
    shades = [[0, translucent(NEUTRAL, 0.15)], [1, translucent(PALETTE[2], 0.75)]]
    figure = go.Figure().add_heatmap(
        z=counts,
        zmin=0,
        zmax=max(tasks, 1),
        colorscale=shades,
        showscale=False,
        hoverinfo="skip",
        xgap=4,
        ygap=4,
    )
    # A heatmap's own labels take their colour from the cell as if it were opaque, and vanish in the dark.
    pairs = [(row, column) for row in range(len(names)) for column in range(len(names)) if row != column]
    figure.add_scatter(
        x=[column for _, column in pairs],
        y=[row for row, _ in pairs],
        text=[f"{counts[row][column]} of {tasks}" for row, column in pairs],
        mode="text",
        textfont={"size": 22 if len(names) < 4 else 15 if len(names) < 7 else 11},
        hoverinfo="skip",
        showlegend=False,
    )
    labels, columns = [_label(name) for name in names], list(range(len(names)))
    _name_rows(figure, [f"{label} beats" for label in labels])
    figure.update_xaxes(range=[-0.5, len(names) - 0.5], tickvals=columns, ticktext=labels, side="top")
    return style(figure, height=max(260, 120 + 36 * len(names)))


def _interval(found: Estimate, row: int, colour: str) -> go.Scatter:
    return go.Scatter(
        x=[found.value],
        y=[row],
        error_x=error_bars([found], translucent(colour, 0.45)) | {"thickness": 14},
        mode="markers",
        marker={"symbol": "diamond", "size": 14, "color": colour},
        hovertext=_estimate_label(found),
        hoverinfo="text",
        showlegend=False,
    )


def _name_rows(figure: go.Figure, labels: list[str]) -> None:
    rows = list(range(len(labels)))
    figure.update_yaxes(tickvals=rows, ticktext=labels, range=[len(labels) - 0.5, -0.5], showgrid=False)
