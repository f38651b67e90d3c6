"""Predicted against true return, and length as its rival. A dot's customdata is [its place in the audit]."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollscope.episode import Array
from rollscope.rewards.audit import BEYOND, DEMONSTRATION, UNSEEN, WITHIN, Audit
from rollscope.stats.correlation import is_constant
from rollscope.views.theme import HIGHLIGHT, NEUTRAL, PALETTE, chart_text, colours_for, jitter, style
from rollscope.wording import number_text

Colouring = Literal["group", "policy", "step", "noise"]
_GROUP_MARKS = {
    DEMONSTRATION: (PALETTE[3], "diamond"),
    WITHIN: (PALETTE[5], "circle"),
    BEYOND: (PALETTE[2], "triangle-up"),
    UNSEEN: (PALETTE[0], "circle"),
}
# Viridis without its ends, which vanish on a dark or a light page.
_SCALE = ["#5B54B0", "#2C7FB8", "#21A585", "#7AD151", "#E3C417"]


def predicted_against_true(
    audit: Audit, colour_by: Colouring = "group", marked: Collection[int] = ()
) -> go.Figure:
    figure, predicted = go.Figure(), predicted_title(audit)
    if np.isnan(audit.true).all():
        rows = np.array([audit.sets.index(one.of) + 0.5 * jitter(one.index) for one in audit.episodes])
        add_episodes(figure, audit, audit.predicted, rows, colour_by, marked)
        names = [chart_text(one.episodes.name) for one in audit.sets]
        figure.update_yaxes(
            tickvals=list(range(len(names))), ticktext=names, range=[len(names) - 0.5, -0.5], showgrid=False
        )
        return style(figure, x=predicted, height=380)
    _add_demonstrated_range(figure, audit)
    add_episodes(figure, audit, audit.true, audit.predicted, colour_by, marked)
    return style(figure, x=_true_title(audit), y=predicted, height=380)


def length_as_rival(audit: Audit, marked: Collection[int] = ()) -> go.Figure:
    if np.isnan(audit.true).all():
        figure = go.Figure()
        add_episodes(figure, audit, audit.lengths, audit.predicted, "group", marked)
        return style(figure, x="Episode length", y=predicted_title(audit), height=320)
    figure = make_subplots(cols=2, shared_yaxes=True, horizontal_spacing=0.05)
    for column, (values, title) in enumerate(
        ((audit.predicted, predicted_title(audit)), (audit.lengths, "Episode length")), start=1
    ):
        add_episodes(figure, audit, values, audit.true, "group", marked, column=column)
        figure.update_xaxes(title_text=title, col=column)
    figure.update_yaxes(title_text=_true_title(audit), col=1)
    return style(figure, height=320)


def predicted_title(audit: Audit) -> str:
    return f"Predicted return ({audit.reward.transform})"


def add_episodes(
    figure: go.Figure,
    audit: Audit,
    x: Array,
    y: Array,
    colour_by: Colouring,
    marked: Collection[int],
    column: int | None = None,
) -> None:
    """A dot for each episode. Its shape always tells its group, whatever the colour shows."""
    place = {} if column is None else {"row": 1, "col": column}
    groups = np.array([one.group for one in audit.episodes])
    series = np.array([one.of.episodes.name for one in audit.episodes]) if colour_by == "policy" else groups
    colours = (
        colours_for(series)
        if colour_by == "policy"
        else {name: mark[0] for name, mark in _GROUP_MARKS.items()}
    )
    order = (
        dict.fromkeys(series)
        if colour_by == "policy"
        else [group for group in _GROUP_MARKS if group in groups]
    )
    levels = np.array([getattr(one.of.episodes, colour_by, None) for one in audit.episodes], dtype=float)
    for name in order:
        rows = np.flatnonzero(series == name)
        marker: dict[str, Any] = {
            "color": colours[name],
            "symbol": [_GROUP_MARKS[group][1] for group in groups[rows]],
        }
        if colour_by in ("step", "noise"):
            marker |= {"color": levels[rows], "coloraxis": "coloraxis"}
        figure.add_scatter(
            x=x[rows].tolist(),
            y=y[rows].tolist(),
            customdata=rows[:, None].tolist(),
            text=[_hover(audit, row) for row in rows.tolist()],
            hoverinfo="text",
            mode="markers",
            marker={"size": 9, "opacity": 0.75, **marker},
            name=chart_text(name),
            legendgroup=name,
            showlegend=column != 2,
            **place,
        )
    figure.add_scatter(
        x=x[list(marked)].tolist(),
        y=y[list(marked)].tolist(),
        mode="markers",
        marker={"symbol": "circle-open", "size": 19, "color": HIGHLIGHT, "line": {"width": 3}},
        showlegend=False,
        hoverinfo="skip",
        **place,
    )
    figure.update_layout(
        coloraxis={
            "colorscale": _SCALE,
            "colorbar": {"title": "ε" if colour_by == "noise" else "Step", "thickness": 12},
        }
    )


def _hover(audit: Audit, row: int) -> str:
    one = audit.episodes[row]
    return (
        f"<b>{chart_text(one.name)}</b><br>true {number_text(one.true)}, "
        f"predicted {number_text(one.predicted)}, {one.length:,} steps"
    )


def _true_title(audit: Audit) -> str:
    return "True return, sign-clipped" if audit.truth == "clipped" else "True return"


def _add_demonstrated_range(figure: go.Figure, audit: Audit) -> None:
    """The line through the demonstrations, carried on: where a reward that extrapolates would lie."""
    if audit.best_demonstration is not None and audit.truth == "score":
        figure.add_vline(x=audit.best_demonstration, line={"color": NEUTRAL, "width": 1.5, "dash": "dot"})
    shown = np.array([one.group == DEMONSTRATION for one in audit.episodes]) & np.isfinite(audit.true)
    if shown.sum() > 2 and not is_constant(audit.true[shown]):
        ends = np.array([np.nanmin(audit.true), np.nanmax(audit.true)])
        trend = np.polyval(np.polyfit(audit.true[shown], audit.predicted[shown], 1), ends)
        line = {"color": NEUTRAL, "width": 1.5, "dash": "dash"}
        figure.add_scatter(
            x=ends.tolist(), y=trend.tolist(), mode="lines", line=line, showlegend=False, hoverinfo="skip"
        )
