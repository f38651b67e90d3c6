"""The shading that every matrix shares. A shade runs from 0, pale, to 1."""

import numpy as np
import plotly.graph_objects as go

from rollscope.episode import Array
from rollscope.views.theme import NEUTRAL

_SCALE = [[0, "#EAF2FB"], [0.5, "#8DBBEA"], [1, "#17569B"]]


def shaded_cells(shades: Array, gap: int) -> go.Heatmap:
    return go.Heatmap(
        z=shades, zmin=0, zmax=1, colorscale=_SCALE, showscale=False, xgap=gap, ygap=gap, hoverinfo="skip"
    )


def ink_on(shade: float) -> str:
    return NEUTRAL if np.isnan(shade) else "#FFFFFF" if shade > 0.7 else "#14202E"
