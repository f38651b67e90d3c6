"""Charts of rewards. A point's customdata is [the place of its episode, policy or checkpoint]."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from rollscope.episode import Array
from rollscope.formats.reward_files.rex_text import DEMONSTRATIONS, NO_OP
from rollscope.rewards.auditing.attribution import Attribution, Occlusion
from rollscope.rewards.auditing.audit import BEYOND, DEMONSTRATION, UNSEEN, WITHIN, Audit, Gaming
from rollscope.rewards.auditing.epic import Distances
from rollscope.rewards.auditing.uncertainty import ReturnDistributions
from rollscope.rewards.options import Colouring
from rollscope.stats.correlation import is_constant
from rollscope.stats.intervals import Estimate, interval_text, mean_interval
from rollscope.views.theme import (
    HIGHLIGHT,
    NEUTRAL,
    PALETTE,
    PREDICTED_COLOUR,
    TRUE_COLOUR,
    chart_text,
    colours_for,
    jitter,
    style,
    translucent,
)
from rollscope.wording import number_text

_GROUP_MARKS = {
    DEMONSTRATION: (PALETTE[3], "diamond"),
    WITHIN: (PALETTE[5], "circle"),
    BEYOND: (PALETTE[2], "triangle-up"),
    UNSEEN: (PALETTE[0], "circle"),
}
_BACKDROP = {"showlegend": False, "hoverinfo": "skip"}
# Viridis without its ends, which vanish on a dark or a light page.
_SCALE = ["#5B54B0", "#2C7FB8", "#21A585", "#7AD151", "#E3C417"]


def predicted_against_true(
    audit: Audit, colour_by: Colouring = "group", marked: Collection[int] = ()
) -> go.Figure:
    figure, predicted = go.Figure(), _predicted_title(audit)
    if np.isnan(audit.true).all():
        rows = np.array([audit.sets.index(one.of) + 0.5 * jitter(one.index) for one in audit.episodes])
        _add_episodes(figure, audit, audit.predicted, rows, colour_by, marked)
        names = [chart_text(one.episodes.name) for one in audit.sets]
        _name_rows(figure, names, range=[len(names) - 0.5, -0.5])
        return style(figure, x=predicted, height=380)
    _add_demonstrated_range(figure, audit)
    _add_episodes(figure, audit, audit.true, audit.predicted, colour_by, marked)
    return style(figure, x=_true_title(audit), y=predicted, height=380)


def length_as_rival(audit: Audit, marked: Collection[int] = ()) -> go.Figure:
    if np.isnan(audit.true).all():
        figure = go.Figure()
        _add_episodes(figure, audit, audit.lengths, audit.predicted, "group", marked)
        return style(figure, x="Episode length", y=_predicted_title(audit), height=320)
    figure = make_subplots(cols=2, shared_yaxes=True, horizontal_spacing=0.05)
    panels = ((audit.predicted, _predicted_title(audit)), (audit.lengths, "Episode length"))
    for column, (values, title) in enumerate(panels, start=1):
        _add_episodes(figure, audit, values, audit.true, "group", marked, column=column)
        figure.update_xaxes(title_text=title, col=column)
    figure.update_yaxes(title_text=_true_title(audit), col=1)
    return style(figure, height=320)


def _name_rows(figure: go.Figure, names: list[str], first: int = 0, **axis: Any) -> None:
    figure.update_yaxes(
        tickvals=list(range(first, first + len(names))), ticktext=names, showgrid=False, **axis
    )


def _predicted_title(audit: Audit) -> str:
    return f"Predicted return ({audit.reward.transform})"


def _add_episodes(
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
    if colour_by == "policy":
        series = np.array([one.of.episodes.name for one in audit.episodes])
        order, colours = list(dict.fromkeys(series)), colours_for(series)
    else:
        series, order = groups, [group for group in _GROUP_MARKS if group in groups]
        colours = {name: colour for name, (colour, _) in _GROUP_MARKS.items()}
    levels = np.array([getattr(one.of.episodes, colour_by, None) for one in audit.episodes], dtype=float)
    for name in order:
        rows = np.flatnonzero(series == name)
        symbols = [_GROUP_MARKS[group][1] for group in groups[rows]]
        marker: dict[str, Any] = {"color": colours[name], "symbol": symbols}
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
    ring = {"symbol": "circle-open", "size": 19, "color": HIGHLIGHT, "line": {"width": 3}}
    ringed = {"x": x[list(marked)].tolist(), "y": y[list(marked)].tolist()}
    figure.add_scatter(**ringed, mode="markers", marker=ring, **_BACKDROP, **place)
    bar = {"title": "ε" if colour_by == "noise" else "Step", "thickness": 12}
    figure.update_layout(coloraxis={"colorscale": _SCALE, "colorbar": bar})


def _hover(audit: Audit, row: int) -> str:
    one = audit.episodes[row]
    returns = f"true {number_text(one.true)}, predicted {number_text(one.predicted)}"
    return f"<b>{chart_text(one.name)}</b><br>{returns}, {one.length:,} steps"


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
        figure.add_scatter(x=ends.tolist(), y=trend.tolist(), mode="lines", line=line, **_BACKDROP)


# Light enough throughout for dark text. 0.71 is the distance between unrelated rewards.
_DISTANCE_SCALE = [[0, "#4AA3E8"], [0.5, "#CFE4F5"], [0.7071, "#F1EDE6"], [1, "#F0A04B"]]


def distance_matrix(found: Distances) -> go.Figure:
    names, places = [chart_text(name) for name in found.names], list(range(len(found.names)))
    texts = [["–" if np.isnan(value) else f"{value:.2f}" for value in row] for row in found.values]

    def hover(a: int, b: int) -> str:
        low, high = found.low[a, b], found.high[a, b]
        interval = "" if np.isnan(low) else f" (95% interval {low:.2f} to {high:.2f})"
        return f"{names[a]} and {names[b]}<br>{texts[a][b]}{interval}"

    heat = go.Heatmap(
        z=found.values.tolist(),
        zmin=0,
        zmax=1,
        colorscale=_DISTANCE_SCALE,
        showscale=False,
        text=texts,
        texttemplate="%{text}",
        textfont={"size": 15, "color": "#16202C"},
        hovertext=[[hover(a, b) for b in places] for a in places],
        hoverinfo="text",
        xgap=3,
        ygap=3,
    )
    figure = go.Figure(heat)
    figure.update_xaxes(tickvals=places, ticktext=names, showgrid=False, tickangle=-35)
    _name_rows(figure, names, autorange="reversed")
    return style(figure, height=460).update_layout(margin={"t": 8})


def reward_against_reward(first: Audit, second: Audit, marked: Collection[int] = ()) -> go.Figure:
    """Two audits of the same episodes."""
    figure = go.Figure()
    _add_episodes(figure, first, first.predicted, second.predicted, "group", marked)
    x, y = (f"Return under {chart_text(audit.reward.label)}" for audit in (first, second))
    return style(figure, x=x, y=y, height=400)


_MOST_BARS = 8


def attention_figure(found: Occlusion | Attribution) -> go.Figure:
    """Orange raises the reward and blue lowers it."""
    return _heat_map(found) if isinstance(found, Occlusion) else _bars(found)


def _heat_map(found: Occlusion) -> go.Figure:
    reach = float(np.abs(found.effects).max()) or 1.0
    scale = [
        [0, translucent(TRUE_COLOUR, 0.95)],
        [0.5, translucent(TRUE_COLOUR, 0)],
        [0.5, translucent(PREDICTED_COLOUR, 0)],
        [1, translucent(PREDICTED_COLOUR, 0.95)],
    ]
    frame = go.Heatmap(z=found.frame.tolist(), zmin=0, zmax=255, colorscale="gray", showscale=False)
    figure = go.Figure(frame.update(hoverinfo="skip"))
    effects, bar = found.effects.round(6).tolist(), {"title": "Adds to<br>the reward", "thickness": 12}
    figure.add_heatmap(z=effects, zmin=-reach, zmax=reach, colorscale=scale, colorbar=bar, hoverinfo="z")
    figure.update_xaxes(visible=False, constrain="domain")
    figure.update_yaxes(visible=False, autorange="reversed", scaleanchor="x")
    return style(figure, height=280).update_layout(margin={"t": 4})


def _bars(found: Attribution) -> go.Figure:
    shown = np.argsort(-np.abs(found.effects), kind="stable")[:_MOST_BARS][::-1]
    effects = found.effects[shown].tolist()
    names = [f"{found.names[place]} = {number_text(float(found.values[place]))}" for place in shown]
    colours = [PREDICTED_COLOUR if effect > 0 else TRUE_COLOUR for effect in effects]
    bars = go.Bar(x=effects, y=names, orientation="h", marker={"color": colours}, hoverinfo="x")
    figure = style(go.Figure(bars), x="What it adds to the reward", height=80 + 30 * len(shown))
    return figure.update_layout(margin={"t": 4}).update_xaxes(zeroline=True)


_FEWEST_FOR_A_VIOLIN = 20
_VIOLIN_POINTS = 200
_ALPHAS = (0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9)


def return_distributions(columns: Sequence[ReturnDistributions], alpha: float) -> go.Figure:
    """A column for each reward and a row for each policy. All columns must list the same policies."""
    policies = columns[0].policies
    titles = [chart_text(column.name) for column in columns]
    figure = make_subplots(
        cols=len(titles), shared_yaxes=True, horizontal_spacing=0.03, subplot_titles=titles
    )
    for number, column in enumerate(columns, start=1):
        _add_column(figure, column, alpha, number)
        origin = "Return" if column.reference is None else "Return above the weakest"
        figure.update_xaxes(title_text=origin, showgrid=True, col=number)
    truths = ["" if one.true_mean is None else f"  (true {number_text(one.true_mean)})" for one in policies]
    names = [chart_text(one.name) + truth for one, truth in zip(policies, truths, strict=True)]
    _name_rows(figure, names, range=[len(names) - 0.4, -0.6])
    style(figure, height=max(280, 140 + 26 * len(policies)))
    return figure.update_layout(legend={"y": 1, "yref": "container", "yanchor": "top"}, margin={"t": 64})


def ranks_against_alpha(found: ReturnDistributions) -> go.Figure:
    figure, ranks = go.Figure(), found.ranks_by_alpha(_ALPHAS)
    colours = colours_for(policy.name for policy in found.policies)
    for policy, line in zip(found.policies, ranks.T, strict=True):
        colour = colours[policy.name] if np.ptp(line) else NEUTRAL
        figure.add_scatter(
            x=[f"{alpha:g}" for alpha in _ALPHAS],
            y=line.tolist(),
            mode="lines+markers",
            line={"color": colour, "width": 3 if np.ptp(line) else 1.5},
            name=chart_text(policy.name),
            hoverinfo="name+y",
            hoverlabel={"namelength": -1},
            showlegend=False,
        )
    first = np.argsort(ranks[0], kind="stable")
    names = [chart_text(found.policies[place].name) for place in first]
    _name_rows(figure, names, first=1, autorange="reversed")
    figure.update_xaxes(type="category")
    title = "α, from cautious to hopeful. Policies are ranked by VaR, best on top."
    return style(figure, x=title, height=max(280, 140 + 26 * len(names)))


def _add_column(figure: go.Figure, column: ReturnDistributions, alpha: float, number: int) -> None:
    place = {"row": 1, "col": number}
    for row, policy in enumerate(column.policies):
        samples = column.samples(policy)
        shared = {**_BACKDROP, **place}
        if len(samples) < _FEWEST_FOR_A_VIOLIN or np.ptp(samples) == 0:
            dots = {"color": translucent(PREDICTED_COLOUR, 0.6), "size": 8}
            figure.add_scatter(
                x=samples.tolist(), y=[row] * len(samples), mode="markers", marker=dots, **shared
            )
            continue
        figure.add_violin(
            x=np.quantile(samples, (np.arange(_VIOLIN_POINTS) + 0.5) / _VIOLIN_POINTS).tolist(),
            y0=row,
            orientation="h",
            width=0.85,
            points=False,
            spanmode="hard",
            line={"width": 0},
            fillcolor=translucent(PREDICTED_COLOUR, 0.5),
            **shared,
        )
    risks = column.risks(alpha)
    hovers = [
        f"<b>{chart_text(policy.name)}</b><br>mean {number_text(risk.mean)}, VaR {number_text(risk.var)}, "
        f"CVaR {number_text(risk.cvar)}, {risk.n:,} samples"
        for policy, risk in zip(column.policies, risks, strict=True)
    ]
    tick = {"symbol": "line-ns-open", "size": 15, "color": HIGHLIGHT, "line": {"width": 3}}
    marks = {
        "cvar": ("CVaR", {"symbol": "triangle-left", "size": 9, "color": NEUTRAL}),
        "var": (f"VaR at α = {alpha:g}", tick),
        "mean": ("Mean", {"size": 8, "color": PALETTE[0]}),
    }
    for field, (name, marker) in marks.items():
        figure.add_scatter(
            x=[getattr(risk, field) for risk in risks],
            y=list(range(len(risks))),
            customdata=[[row] for row in range(len(risks))],
            text=hovers,
            hoverinfo="text",
            mode="markers",
            marker=marker,
            name=name,
            legendgroup=name,
            showlegend=number == 1,
            **place,
        )


def learning_curves(history: Mapping[str, Sequence[float]], height: int = 420) -> go.Figure:
    """An ensemble's members follow one another along the axis."""
    figure = make_subplots(cols=2, horizontal_spacing=0.18)
    curves = (
        ("loss", "Training loss", PREDICTED_COLOUR),
        ("held_out_accuracy", "Held-out pair accuracy", PALETTE[2]),
    )
    for column, (key, title, colour) in enumerate(curves, start=1):
        x, y, line = history.get("update"), history.get(key), {"color": colour, "width": 3}
        figure.add_scatter(x=x, y=y, mode="lines", line=line, name=title, row=1, col=column)
    figure.update_yaxes(tickformat=".1~%", col=2)
    return style(figure, x="Update", height=height)


def return_against_noise(returns: Mapping[str, Sequence[float]]) -> go.Figure:
    figure = go.Figure()
    levels = sorted(
        (one for one in returns if one not in (DEMONSTRATIONS, NO_OP) and returns[one]), key=float
    )
    x = [float(level) for level in levels for _ in returns[level]]
    y = [value for level in levels for value in returns[level]]
    dots = {"color": TRUE_COLOUR, "size": 7, "opacity": 0.4}
    figure.add_scatter(x=x, y=y, mode="markers", marker=dots, name="The clone's episodes")
    means, solid = [float(np.mean(returns[level])) for level in levels], {"color": TRUE_COLOUR, "width": 3}
    figure.add_scatter(x=list(map(float, levels)), y=means, mode="lines", line=solid, name="Mean")
    for level, name, colour in ((DEMONSTRATIONS, "Demonstrations", PALETTE[3]), (NO_OP, "No-op", NEUTRAL)):
        if returns.get(level):
            mean, line = mean_interval(returns[level]).value, {"color": colour, "dash": "dash", "width": 2}
            figure.add_scatter(x=[0, 1], y=[mean, mean], mode="lines", line=line, name=name)
    return style(figure, x="ε, the chance of a random action", y="True return", height=420)


def predicted_and_true(found: Gaming, transform: str) -> go.Figure:
    """Two panels, since the returns share no unit. A point's customdata is [its checkpoint's place]."""
    figure = make_subplots(rows=2, shared_xaxes=True, vertical_spacing=0.06)
    _add_means(figure, found.steps, found.predicted, f"Predicted ({transform})", PREDICTED_COLOUR, row=1)
    _add_means(figure, found.steps, found.true, "True return", TRUE_COLOUR, row=2)
    if found.parting is not None:
        step = found.steps[found.parting[0]]
        figure.add_vrect(x0=step, x1=found.steps[-1], fillcolor=translucent(HIGHLIGHT, 0.08), line_width=0)
        figure.add_vline(x=step, line={"color": HIGHLIGHT, "width": 2, "dash": "dash"})
        label = {"text": "They part here", "font": {"color": HIGHLIGHT, "size": 15}}
        figure.add_annotation(x=step, y=1, yref="paper", yanchor="bottom", showarrow=False, **label)
    figure.update_xaxes(title_text="Training step", row=2)
    return style(figure, height=480).update_layout(showlegend=False)


def _add_means(
    figure: go.Figure, steps: list[int], means: Sequence[Estimate], title: str, colour: str, row: int
) -> None:
    lows = [mean.value if mean.low is None else mean.low for mean in means]
    highs = [mean.value if mean.high is None else mean.high for mean in means]
    band = {"fill": "toself", "fillcolor": translucent(colour, 0.18), "line_width": 0, "hoverinfo": "skip"}
    figure.add_scatter(x=steps + steps[::-1], y=highs + lows[::-1], mode="lines", row=row, col=1, **band)
    figure.add_scatter(
        x=steps,
        y=[mean.value for mean in means],
        customdata=[[place] for place in range(len(means))],
        text=[f"{number_text(mean.value)} {interval_text(mean, 'episode')}" for mean in means],
        hoverinfo="text",
        mode="lines+markers",
        line={"color": colour, "width": 3},
        marker={"size": 10},
        row=row,
        col=1,
    )
    figure.update_yaxes(title_text=title, row=row)
