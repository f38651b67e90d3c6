"""Opens a page, and finds what it draws and what its pin buttons would pin."""

import ast
import json
from concurrent.futures import Future
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd
from plotly.graph_objects import Figure
from streamlit.testing.v1 import AppTest

from rollscope.files import APP_FOLDER
from rollscope.ui import showing
from rollscope.views.player.tracks import player_data
from rollscope.views.tables import readable
from rollscope.views.theme import HIGHLIGHT
from rollscope.workspace.films import FilmCache, PendingFilm


class Drawn(NamedTuple):
    kind: str
    element: object
    key: str | None
    """Of the view around it, if there is one."""


class Page(NamedTuple):
    app: AppTest
    views: dict
    """By key, the view that a click would pin."""

    @property
    def drawn(self):
        return list(_drawn_in(self.app._tree, None))

    @property
    def lead(self):
        return next(one.element.proto.body for one in self.drawn if one.kind == "verdict")


def without_films():
    """A film is still named for its content, which is all that these tests compare."""
    return patch.object(FilmCache, "request", lambda _, name, write: PendingFilm(name=name, future=Future()))


def open_page(name, **query):
    views, buttons = {}, showing._buttons

    def noting(key, view):
        views[key] = view
        buttons(key, view)

    app = AppTest.from_file(str(APP_FOLDER / "pages" / f"{name}.py"), default_timeout=120)
    app.query_params.update(query)
    with patch.object(showing, "_buttons", noting):
        app.run()
    assert not app.exception, app.exception
    return Page(app, views)


def picker(widgets, name):
    """Its key gains a count whenever the choice is changed from elsewhere."""
    return next(one for one in widgets if one.key and one.key.partition(" ")[0] == name)


def _drawn_in(block, key):
    for child in block.children.values():
        if hasattr(child, "children"):
            own = getattr(child.proto, "id", "").partition("-pinnable-")[2]
            yield from _drawn_in(child, own or key)
        elif kind := _kind(child):
            yield Drawn(kind, child, key)


def _kind(element):
    if element.type == "html":
        marks = {'class="rollscope-headline"': "verdict", "<table": "table"}
        return next((kind for mark, kind in marks.items() if mark in element.proto.body), None)
    if "chart" in element.type:
        return "chart"
    kinds = {"dataframe": "table", "table": "table", "bidi_component": "player", "video": "player"}
    return kinds.get(element.type.removeprefix("arrow_").replace("data_frame", "dataframe"))


def run_snippet(python):
    """The value of its last line. Snippets that begin alike share that work."""
    *setup, last = ast.parse(python).body
    return eval(ast.unparse(last), dict(_after("\n".join(map(ast.unparse, setup)))))


@cache
def _after(setup):
    names = {}
    exec(setup, names)
    return names


def content_of(value):
    """What a sentence, a table, a figure or a player shows, in a form that compares."""
    if isinstance(value, str):
        return value
    if isinstance(value, pd.DataFrame):
        return readable(value)
    if isinstance(value, Figure):
        return unmarked(json.loads(value.to_json()))
    return player_data(value.tracks)


def pinned_content(view):
    if view.figure is not None:
        return content_of(view.figure)
    if view.clips:
        return player_data(view.clips[0].tracks())
    return view.table or view.headline


def unmarked(figure):
    """The traces and axes of a figure's JSON, without what a page adds: the mark on what is playing."""
    traces = []
    for trace in figure["data"]:
        marker = {name: value for name, value in trace.get("marker", {}).items() if name != "line"}
        if (marker.get("symbol"), marker.get("color")) != ("circle-open", HIGHLIGHT):
            traces.append({**trace, "marker": marker, "unselected": None})
    return traces, {name: axis for name, axis in figure["layout"].items() if "axis" in name}
