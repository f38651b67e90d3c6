"""The report as a web page. The exported file, Present and the Report page's preview are all this page."""

import base64
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from rollscope.files import file_sha256
from rollscope.report.cells import cell_text, numeric_columns
from rollscope.report.chart_look import chart_template, without_webgl
from rollscope.report.document import Document, Section
from rollscope.specs import Json
from rollscope.views.player.assets import player_script
from rollscope.views.player.embedding import script_json
from rollscope.wording import counted

PLOTLY_FILE = Path(str(files("plotly").joinpath("package_data", "plotly.min.js")))
_SCRIPTS = ("charts.js", "exhibits.js", "slides.js")


def standalone_html(document: Document) -> str:
    """One file that holds everything. Its content security policy lets it load nothing."""
    films: dict[str, str] = {}

    def embedded(file: Path) -> Json:
        # Several pins often show one episode.
        name = file_sha256(file)[:16]
        if name not in films:
            films[name] = base64.b64encode(file.read_bytes()).decode()
        return {"embedded": name}

    data = _page_data(document, embedded)
    charts = any(section.figure for section in document.sections)
    plotly = PLOTLY_FILE.read_text(encoding="utf-8").replace("</script", "<\\/script") if charts else ""
    return _page(document, data, films=films, plotly=plotly)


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
        "exhibits": [_exhibit_data(section, locate) for section in document.sections],
    }


def _exhibit_data(section: Section, locate: Callable[[Path], Json]) -> Json:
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
