"""Groups of episodes, their starts, and the tries of a branch.

A dot's customdata is [rollout id, seed], or for a try, [step, place].
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import plotly.graph_objects as go

from rollscope.failures.analysis import Analysis, Group, Prediction
from rollscope.rollouts.results import Rollout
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
from rollscope.wording import number_text

_FAILING = (PALETTE[4], PALETTE[7], PALETTE[6], PALETTE[3], PALETTE[1])
_GOOD = (PALETTE[0], PALETTE[2], PALETTE[5])
_MOST_DOTS = 500
"""Of each group."""


class Try(NamedTuple):
    step: int
    place: int
    paid: float
    saved: bool
    words: str


def percent(share: float | None) -> str:
    """
    >>> [percent(share) for share in (0, 0.0039, 0.071, 0.5, 0.9987, 1)]
    ['0%', '0.39%', '7.1%', '50%', '99.87%', '100%']
    """
    value = 100 * (share or 0)
    return f"{value:.2g}%" if value < 99 else f"{100 - float(f'{100 - value:.2g}'):g}%"


def shares(rollout_id: str, groups: Sequence[Group]) -> go.Figure:
    """Each name stands above its bar, where there is room for a long one."""
    figure = go.Figure(
        go.Bar(
            x=[group.share.value for group in groups],
            y=list(range(len(groups))),
            orientation="h",
            width=0.38,
            marker_color=_colours(groups),
            error_x=error_bars([group.share for group in groups], NEUTRAL),
            customdata=[[rollout_id, group.typical] for group in groups],
            hoverinfo="text",
            hovertext=[
                f"{percent(one.share.value)} (95% interval {percent(one.share.low)} to "
                f"{percent(one.share.high)})<br>mean return {number_text(one.mean_return)}"
                for one in groups
            ],
        )
    )
    for row, group in enumerate(groups):
        label = f"<b>{len(group.seeds):,}</b> {chart_text(group.name)}"
        figure.add_annotation(
            x=0, y=row - 0.2, text=label, showarrow=False, xanchor="left", yanchor="bottom", font_size=15
        )
    figure.update_xaxes(range=[0, 1.02], tickformat=".0%", showgrid=True)
    figure.update_yaxes(visible=False, range=[len(groups) - 0.6, -0.75])
    style(figure, x="Share of episodes, with 95% interval", height=80 + 58 * len(groups))
    return figure.update_layout(margin_t=4)


def courses(rollout: Rollout, groups: Sequence[Group], marked: int | None) -> go.Figure:
    places = {one.seed: (one.length, one.true_return) for one in rollout.summaries}
    return style(_dots(rollout, groups, places, marked), x="Length in steps", y="Return", height=400)


def starts(
    rollout: Rollout, groups: Sequence[Group], analysis: Analysis, rule: Prediction, marked: int | None
) -> go.Figure:
    """The rule's two numbers against each other, or its one against return. Dashes are its limits."""
    assert analysis.starts is not None
    features = {one.feature: one.name for one in rule.conditions}
    axes = [*(analysis.starts[:, feature].tolist() for feature in features), rollout.returns]
    names = [*(f"Start: {chart_text(name)}" for name in features.values()), "Return"]
    places = dict(zip(analysis.seeds, zip(axes[0], axes[1], strict=False), strict=True))
    figure = _dots(rollout, groups, places, marked)
    for one in rule.conditions:
        for limit in filter(math.isfinite, (one.low, one.high)):
            draw = figure.add_vline if one.feature == rule.conditions[0].feature else figure.add_hline
            draw(limit, line={"color": NEUTRAL, "dash": "dash", "width": 2})
    return style(figure, x=names[0], y=names[1], height=400)


def branches(
    tries: Sequence[Try], original: float, parting: int | None, marked: tuple[int, int] | None
) -> go.Figure:
    figure, counts = go.Figure(), Counter(one.step for one in tries)
    spread = 0.03 * max(max(counts, default=0), 1)
    at = {one: one.step + spread * (counts[one.step] > 1) * float(jitter(one.place)) for one in tries}
    for saved, name, colour in ((True, "Ends well", _GOOD[0]), (False, "Fails", _FAILING[0])):
        own = [one for one in tries if one.saved == saved and one.place < _MOST_DOTS]
        figure.add_scatter(
            x=[at[one] for one in own],
            y=[one.paid for one in own],
            customdata=[[one.step, one.place] for one in own],
            text=[f"from step {one.step:,}: {chart_text(one.words)}, {number_text(one.paid)}" for one in own],
            mode="markers",
            name=name,
            marker={"color": colour, "size": 11, "opacity": 0.75, "symbol": "circle" if saved else "x"},
            hoverinfo="text",
        )
    _ring(figure, [(at[one], one.paid) for one in tries if (one.step, one.place) == marked])
    line = {"color": NEUTRAL, "dash": "dash", "width": 2}
    figure.add_hline(original, line=line, name="The original", showlegend=True)
    if parting is not None:
        figure.add_vline(parting, line=line | {"dash": "dot"}, name="Where it goes wrong", showlegend=True)
    saves = Counter(one.step for one in tries if one.saved)
    labels = [f"{step:,}<br><b>{saves[step]}/{count}</b>" for step, count in counts.items()]
    figure.update_xaxes(tickvals=list(counts), ticktext=labels)
    return style(figure, x="Hand-over step, and tries saved", y="Return", height=360)


def _colours(groups: Sequence[Group]) -> list[str]:
    failing, good = cycle(_FAILING), cycle(_GOOD)
    return [next(failing if group.failed else good) for group in groups]


def _dots(
    rollout: Rollout, groups: Sequence[Group], places: Mapping[int, tuple[float, float]], marked: int | None
) -> go.Figure:
    figure = go.Figure()
    # Failures are drawn last, so that they can be clicked.
    for rank, (group, colour) in reversed(list(enumerate(zip(groups, _colours(groups), strict=True)))):
        seeds = group.seeds[:_MOST_DOTS]
        thinned = f" ({len(seeds):,} of {len(group.seeds):,} drawn)" * (len(seeds) < len(group.seeds))
        figure.add_scatter(
            x=[places[seed][0] for seed in seeds],
            y=[places[seed][1] for seed in seeds],
            customdata=[[rollout.id, seed] for seed in seeds],
            mode="markers",
            name=chart_text(group.name) + thinned,
            legendrank=rank + 1,
            marker={
                "color": translucent(colour, 0.8),
                "size": 9,
                "symbol": "x" if group.failed else "circle",
            },
            hovertemplate="seed %{customdata[1]}<extra></extra>",
        )
    _ring(figure, [place for seed, place in places.items() if seed == marked])
    return figure


def _ring(figure: go.Figure, points: Sequence[tuple[float, float]]) -> None:
    figure.add_scatter(
        x=[x for x, _ in points],
        y=[y for _, y in points],
        mode="markers",
        marker={"symbol": "circle-open", "size": 19, "color": HIGHLIGHT, "line": {"width": 3}},
        showlegend=False,
        hoverinfo="skip",
    )
