"""One visual language for every chart. Colours read on light and dark, and to colour-blind viewers."""

import html
import zlib
from collections.abc import Collection, Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from rollscope.episode import Array
from rollscope.stats.intervals import Estimate

# After Okabe and Ito, with the darkest and lightest moved towards the middle to suit both themes.
PALETTE = ("#2E86DE", "#E8890C", "#0FA37F", "#CC6FA8", "#D9532B", "#56B4E9", "#B5A21B", "#8E7CE0")
# Only for a chart with more series than the palette has colours.
_RESERVE = ("#9C5F3A", "#7DB83A", "#B04AC9", "#1B8A9B")
NEUTRAL = "#8A92A3"
TRUE_COLOUR, PREDICTED_COLOUR = PALETTE[0], PALETTE[1]
HIGHLIGHT = "#E5386D"
TALL = 520
"""A page scrolls a chart that is higher than this."""
PLOTLY_FILE = Path(str(files("plotly").joinpath("package_data", "plotly.min.js")))

_ALGORITHMS = ("ppo", "trpo", "sac", "a2c", "dqn", "td3", "ddpg", "tqc")
_BASELINES = {"noop": "#A58F7B", "random": NEUTRAL}
_SHADES = [[0, "#EAF2FB"], [0.5, "#8DBBEA"], [1, "#17569B"]]


def colour_for(name: str) -> str:
    """A series' own colour, which follows from its name alone."""
    key = name.casefold()
    if key in _BASELINES:
        return _BASELINES[key]
    place = (
        _ALGORITHMS.index(key) if key in _ALGORITHMS else zlib.crc32(key.encode(errors="backslashreplace"))
    )
    return PALETTE[place % len(PALETTE)]


def colours_for(names: Iterable[str], taken: Collection[str] = ()) -> dict[str, str]:
    """Each series' own colour, unless it is `taken` or another series has a better claim to it."""
    ordered = sorted(set(names), key=lambda name: (name.casefold() not in _ALGORITHMS, name))
    owners = {colour_for(name): name for name in reversed(ordered)}
    keeping = {name for colour, name in owners.items() if colour not in taken}
    spare = [colour for colour in (*PALETTE, *_RESERVE) if colour not in (*owners, *taken)]
    return {name: colour_for(name) if name in keeping or not spare else spare.pop(0) for name in ordered}


def error_bars(estimates: Sequence[Estimate], colour: str, unit: Any = 1.0) -> dict[str, Any]:
    value, low, high = np.array([(each.value, each.low, each.high) for each in estimates], dtype=float).T
    reach = {"array": ((high - value) / unit).tolist(), "arrayminus": ((value - low) / unit).tolist()}
    return {**reach, "color": colour, "thickness": 2.5, "width": 0}


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def jitter(seeds: ArrayLike) -> Array:
    """Offsets in ±0.5. The golden ratio spreads them evenly, and a dot stays put as others arrive."""
    return np.asarray(np.asarray(seeds) * 0.6180339887 % 1 - 0.5)


def click_data(rows: Sequence[Sequence[object]]) -> Array:
    """The `customdata` of many dots. Plotly would check a list of lists item by item."""
    return np.array(rows, dtype=object)


def chart_text(text: object) -> str:
    """A user's text for a label or a hover. Plotly would read tags, `%{...}` and `$...$` in it."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def style(figure: go.Figure, *, x: str | None = None, y: str | None = None, height: int = 440) -> go.Figure:
    """Type that reads from the back of a room. Text and grid colours are left to the page's theme."""
    figure.update_layout(
        height=height,
        margin={"l": 8, "r": 12, "t": 36, "b": 8},
        font={"size": 14},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 14}, "title": None},
        hovermode="closest",
        hoverlabel={"font": {"size": 14}},
        dragmode=False,
    )
    for update, title in ((figure.update_xaxes, x), (figure.update_yaxes, y)):
        words = {} if title is None else {"text": title}
        update(title={"font": {"size": 15}, **words}, tickfont={"size": 14}, automargin=True, zeroline=False)
    return figure


def shaded_cells(shades: Array, gap: int) -> go.Heatmap:
    """The cells of a matrix. A shade runs from 0, pale, to 1."""
    return go.Heatmap(
        z=shades, zmin=0, zmax=1, colorscale=_SHADES, showscale=False, xgap=gap, ygap=gap, hoverinfo="skip"
    )


def ink_on(shade: float) -> str:
    return NEUTRAL if np.isnan(shade) else "#FFFFFF" if shade > 0.7 else "#14202E"
