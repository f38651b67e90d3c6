"""Training curves, one line for each run."""

from collections.abc import Sequence
from dataclasses import dataclass

import plotly.graph_objects as go

from rollscope.views.theme import PALETTE, chart_text, style

_DASHES = ("solid", "dash", "dot", "dashdot")


@dataclass(frozen=True, kw_only=True)
class SeedCurve:
    group: str
    """Its point of the grid, or empty where there is no grid."""
    seed: int
    points: Sequence[Sequence[float]]


def seed_curves(
    curves: Sequence[SeedCurve], *, x: str, y: str, until: float = 0, height: int = 400
) -> go.Figure:
    """Colour tells the groups apart, or the seeds of a lone group. `until` is where the runs will end."""
    names = [curve.group[:1].upper() + curve.group[1:] or f"Seed {curve.seed}" for curve in curves]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    figure, listed = go.Figure(), set()
    for curve, name in zip(curves, names, strict=True):
        if not curve.points:
            continue
        lap, place = divmod(places[name], len(PALETTE))
        about = chart_text(f"{curve.group}, seed {curve.seed}" if curve.group else name)
        figure.add_scatter(
            x=[point[0] for point in curve.points],
            y=[point[1] for point in curve.points],
            mode="lines" if len(curve.points) > 1 else "markers",
            line={"color": PALETTE[place], "width": 2.5, "dash": _DASHES[lap % len(_DASHES)]},
            name=chart_text(name),
            legendgroup=name,
            legendrank=places[name] + 1,
            showlegend=name not in listed,
            hovertemplate=f"{about}<br>%{{y:.4~g}} at step %{{x:,}}<extra></extra>",
        )
        listed.add(name)
    style(figure, x=x, y=chart_text(y), height=height)
    figure.update_xaxes(range=[0, until] if until else None, rangemode="tozero")
    return figure.update_layout(showlegend=True)
