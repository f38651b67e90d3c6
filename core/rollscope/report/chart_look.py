"""The text and grid colours that the dashboard's theme would give a chart, for pages without it."""

from rollscope.specs import Json
from rollscope.views.theme import PALETTE

INK = {"light": "#1C2230", "dark": "#E8ECF3"}
_PAPER = {"light": "#FFFFFF", "dark": "#11151D"}
_GRID = {"light": "#E3E8EF", "dark": "#2A3342"}
_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"


def chart_template(theme: str) -> Json:
    ink, paper, grid = INK[theme], _PAPER[theme], _GRID[theme]
    axis = {"gridcolor": grid, "linecolor": grid, "zerolinecolor": grid, "automargin": True}
    axis["title"] = {"standoff": 12}
    return {
        "layout": {
            "font": {"family": _FONT, "color": ink},
            "paper_bgcolor": paper,
            "plot_bgcolor": paper,
            "colorway": PALETTE,
            "xaxis": {**axis, "showgrid": False},
            "yaxis": {**axis, "ticklabelstandoff": 4},
            "hoverlabel": {"bgcolor": paper, "bordercolor": grid, "font": {"family": _FONT, "color": ink}},
            "modebar": {"bgcolor": paper, "color": "#8A92A3", "activecolor": ink},
        },
        "data": {"heatmap": [{"colorbar": {"outlinewidth": 0}}]},
    }


def without_webgl(figure: Json) -> Json:
    """A page has only a few WebGL contexts, and an SVG file would get a bitmap."""
    traces = [{**one, "type": "scatter"} if one.get("type") == "scattergl" else one for one in figure["data"]]
    return {**figure, "data": traces}
