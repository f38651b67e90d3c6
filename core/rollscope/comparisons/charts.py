"""Start by start between two policies, start by checkpoint along a run, and a race.

A dot's customdata is [rollout id, seed].
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from rollscope.comparisons.skills import Turn
from rollscope.episode import Array
from rollscope.formats.names import step_name
from rollscope.rollouts.results import Metric, Rollouts
from rollscope.stats.intervals import Estimate
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    PALETTE,
    chart_text,
    error_bars,
    jitter,
    style,
    translucent,
)

_BETTER, _WORSE = PALETTE[0], PALETTE[1]
_OUTCOMES = {"winner": PALETTE[2], "finalist": _BETTER, "set aside": NEUTRAL, "worse": _WORSE}
_MOST_DOTS, _MOST_STARTS, _MOST_TICKS = 400, 30, 5


def changes_by_start(
    rollout_id: str,
    pairs: Mapping[int, tuple[float, float]],
    mean: Estimate,
    metric: Metric,
    marked: int | None,
) -> go.Figure:
    figure, unit = go.Figure(), 100 if metric.is_rate else 1
    gaps = {seed: new - old for seed, (old, new) in pairs.items()}
    ranks = {seed: rank for rank, seed in enumerate(sorted(gaps, key=lambda s: metric.sign * gaps[s]), 1)}
    drawn = set(np.linspace(1, len(ranks), _MOST_DOTS).round().astype(int).tolist())
    ends = [0.5, len(ranks) + 0.5]
    if mean.low is not None and mean.high is not None:
        band = [unit * end for end in (mean.low, mean.low, mean.high, mean.high)]
        fill = {"fill": "toself", "fillcolor": translucent(NEUTRAL, 0.2), "line": {"width": 0}}
        figure.add_scatter(
            x=[*ends, *ends[::-1]],
            y=band,
            mode="lines",
            name="Mean's interval",
            hoverinfo="skip",
            legendrank=2000,
            **fill,
        )
    for name, way, colour in (("Worse", -1, _WORSE), ("The same", 0, NEUTRAL), ("Better", 1, _BETTER)):
        own = [seed for seed in ranks if np.sign(metric.sign * gaps[seed]) == way]
        seeds = [seed for seed in own if ranks[seed] in drawn or seed in (marked, own[0], own[-1])]
        figure.add_scatter(
            x=[ranks[seed] for seed in seeds],
            y=[unit * gaps[seed] for seed in seeds],
            customdata=[[rollout_id, seed] for seed in seeds],
            text=[f"seed {seed}: {' to '.join(map(metric.text, pairs[seed]))}" for seed in seeds],
            mode="markers",
            marker={"color": colour, "size": 10 if len(ranks) < 100 else 7},
            name=f"{name} ({len(own):,})",
            hoverinfo="text",
        )
    if marked in ranks and marked is not None:
        _ring(figure, ranks[marked], unit * gaps[marked])
    label = chart_text(metric.label) + (", points" if metric.is_rate else "")
    style(figure, x="Starts, in order of change", y=f"B minus A: {label}", height=340)
    figure.update_xaxes(showticklabels=False, showgrid=False)
    return figure.update_yaxes(zeroline=True, zerolinecolor=NEUTRAL, rangemode="tozero")


def starts_along_run(
    run: Rollouts,
    seeds: Sequence[int],
    scores: Array,
    turns: Sequence[Turn],
    marked: Sequence[tuple[str, int]],
) -> go.Figure:
    """A column for each checkpoint, and a row for each start, the easiest on top."""
    figure, metric = go.Figure(), run.metric
    ease = np.argsort(np.nansum(metric.sign * scores, axis=0), kind="stable")
    rows = ease[np.unique(np.linspace(0, len(ease) - 1, _MOST_STARTS).round().astype(int))].tolist()
    cells = [(x, y, run[x], seeds[at], scores[x, at]) for x in range(len(run)) for y, at in enumerate(rows)]
    cells = [cell for cell in cells if not np.isnan(cell[-1])]
    shades = [_WORSE, "#C9CCD3", _BETTER][:: metric.sign]
    bar = {"title": {"text": chart_text(metric.label), "side": "right"}, "thickness": 12, "outlinewidth": 0}
    figure.add_scatter(
        x=[cell[0] for cell in cells],
        y=[cell[1] for cell in cells],
        customdata=[[one.id, seed] for _, _, one, seed, _ in cells],
        text=[
            f"<b>{chart_text(one.name)}</b><br>seed {seed}: {metric.text(score)}"
            for _, _, one, seed, score in cells
        ],
        mode="markers",
        marker={
            "symbol": "square",
            "size": 12 if len(rows) <= 20 else 9,
            "color": [float(cell[-1]) for cell in cells],
            "colorscale": shades,
            "colorbar": bar,
        },
        hoverinfo="text",
        showlegend=False,
    )
    for x, y, one, seed, _ in cells:
        if (one.id, seed) in marked:
            _ring(figure, x, y)
    places = {one.id: place for place, one in enumerate(run)}
    for turn in (turn for turn in turns if turn.skill == turns[0].skill):
        span = [places[turn.before.id], places[turn.after.id]]
        colour, word = (_BETTER, "gained") if turn.is_gain else (_WORSE, "lost")
        line = {"color": colour, "width": 4}
        figure.add_scatter(
            x=span, y=[len(rows) + 0.3] * 2, mode="lines", line=line, showlegend=False, hoverinfo="skip"
        )
        figure.add_annotation(
            x=sum(span) / 2, y=len(rows) + 0.3, text=word, showarrow=False, yanchor="bottom"
        )
    shown = "Starts" if len(rows) == len(seeds) else f"{len(rows)} of {len(seeds):,} starts"
    style(figure, x="Training step", y=f"{shown}, easiest on top", height=420)
    ticks = range(0, len(run), -(-len(run) // _MOST_TICKS))
    figure.update_xaxes(
        tickvals=list(ticks), ticktext=[step_name(run[at].record.step or 0) for at in ticks], showgrid=False
    )
    return figure.update_yaxes(showticklabels=False, showgrid=False, range=[-1, len(rows) + 2])


def race_course(
    rows: Sequence[Mapping[str, Any]], fresh: Estimate | None, metric: Metric, marked: str | None
) -> go.Figure:
    """Each checkpoint's mean, in the column of the round that was its last."""
    figure, counts = go.Figure(), sorted({row["episodes"] for row in rows})
    places = [
        counts.index(row["episodes"]) + 0.6 * offset
        for row, offset in zip(rows, jitter(range(len(rows))), strict=True)
    ]
    for outcome, colour in _OUTCOMES.items():
        own = [(place, row) for place, row in zip(places, rows, strict=True) if row["outcome"] == outcome]
        figure.add_scatter(
            x=[place for place, _ in own],
            y=[row["mean"] for _, row in own],
            customdata=[[row["id"], row["seed"]] for _, row in own],
            text=[f"<b>{chart_text(row['name'])}</b><br>{metric.text(row['mean'])}" for _, row in own],
            mode="markers",
            marker={"color": colour, "size": 14 if outcome == "winner" else 9, "opacity": 0.85},
            name=outcome.capitalize() + ("" if outcome == "winner" else f" ({len(own)})"),
            zorder=int(outcome == "winner"),
            hoverinfo="text",
        )
    labels = [f"{count:,}" for count in counts]
    if fresh is not None:
        colour = _OUTCOMES["winner"]
        marker = {"color": colour, "size": 14, "symbol": "diamond"}
        figure.add_scatter(
            x=[len(counts)],
            y=[fresh.value],
            error_y=error_bars([fresh], colour),
            mode="markers",
            marker=marker,
            showlegend=False,
            hoverinfo="y",
        )
        labels.append(f"{fresh.n:,} fresh")
    for place, row in zip(places, rows, strict=True):
        if row["id"] == marked:
            _ring(figure, place, row["mean"])
    style(figure, x="Episodes that it ran", y=f"Mean {chart_text(metric.label)}")
    figure.update_xaxes(
        tickvals=list(range(len(labels))), ticktext=labels, range=[-0.5, len(labels) - 0.5], showgrid=False
    )
    return figure.update_yaxes(tickformat=".0%" if metric.is_rate else None)


def _ring(figure: go.Figure, x: float, y: float) -> None:
    marker = {"symbol": "circle-open", "size": 20, "color": HIGHLIGHT, "line": {"width": 3}}
    figure.add_scatter(x=[x], y=[y], mode="markers", marker=marker, showlegend=False, hoverinfo="skip")
