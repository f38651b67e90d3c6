"""The report as a web page. The exported file, Present and the Report page's preview are all this page."""

import base64
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from rollscope.files import file_sha256
from rollscope.outputs import utf8
from rollscope.report.document import Document, Section, cell_text, numeric_columns
from rollscope.report.fitting import fitted
from rollscope.specs import Json
from rollscope.views.player.assets import player_script, script_json
from rollscope.views.theme import PALETTE, PLOTLY_FILE
from rollscope.wording import counted

_SCRIPTS = ("charts.js", "pins.js", "more.js", "slides.js")


def standalone_html(document: Document, most_bytes: int | None) -> str:
    """One file that holds everything. Its content security policy lets it load nothing."""
    films: dict[str, bytes] = {}

    def embedded(file: Path) -> Json:
        # Several pins often show one episode.
        name = file_sha256(file)[:16]
        if name not in films:
            films[name] = file.read_bytes()
        return {"embedded": name}

    data = _page_data(document, embedded)
    charts = any(section.figure for section in document.sections)
    plotly = PLOTLY_FILE.read_text(encoding="utf-8").replace("</script", "<\\/script") if charts else ""
    if films and most_bytes is not None:
        rest = len(utf8(_page(document, data, films=dict.fromkeys(films, "===="), plotly=plotly)))
        films = fitted(films, max(0, most_bytes - rest) * 3 / 4)  # Base64 takes four bytes for three.
    texts = {name: base64.b64encode(film).decode() for name, film in films.items()}
    return _page(document, data, films=texts, plotly=plotly)


def served_html(document: Document, *, plotly_address: str, film_address: Callable[[Path], str]) -> str:
    """The same page, with its large parts left for the dashboard's server to send."""
    data = _page_data(document, lambda file: {"src": film_address(file)})
    return _page(document, data, plotly_address=plotly_address)


def render(template: str, **values: Any) -> str:
    """A template of page/, in which every value is escaped unless it is marked safe there."""
    return _templates().get_template(template).render(**values)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rollscope.report", "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (cell_text, counted, numeric_columns)
    environment.globals.update({helper.__name__: helper for helper in helpers}, asset=_asset)
    return environment


def _asset(name: str) -> str:
    return files("rollscope.report").joinpath("page", name).read_text(encoding="utf-8")


def _page(document: Document, data: Json, **parts: Any) -> str:
    script = "\n".join([player_script(), "(() => {", *map(_asset, _SCRIPTS), "})();"])
    return render("report.html", document=document, data=script_json(data), script=script, **parts)


def _page_data(document: Document, locate: Callable[[Path], Json]) -> Json:
    return {
        "templates": {theme: chart_template(theme) for theme in ("light", "dark")},
        "pins": [_pin_data(section, locate) for section in document.sections],
    }


def _pin_data(section: Section, locate: Callable[[Path], Json]) -> Json:
    def playable(track: Json) -> Json:
        film = track["film"]
        if film and "file" in film:
            film = {"fps": film["fps"], **locate(film["file"])}
        return {**track, "film": film}

    clips = [
        {
            "label": clip.label,
            "point": clip.point,
            "seeks": clip.seeks,
            "tracks": [playable(track) for track in clip.tracks],
            "error": " ".join(clip.errors),
        }
        for clip in section.clips
    ]
    return {"figure": section.figure and without_webgl(section.figure), "clips": clips}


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
