"""Draws a chart, table, film or verdict, with the small buttons that pin, export and show its Python."""

import html
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import streamlit as st
from plotly.graph_objects import Figure

from rollscope.formats.names import printable
from rollscope.report.api import pin
from rollscope.ui.access import can_launch
from rollscope.ui.figures import figure_panel
from rollscope.ui.style import growing_frame
from rollscope.ui.text import errors_shown, errors_toasted, headline, plain
from rollscope.views.inline import write_tracks
from rollscope.views.player.assets import component_script, player_style
from rollscope.views.player.tracks import Track, player_data
from rollscope.views.tables import heading, readable
from rollscope.views.view import View
from rollscope.wording import number_text

if TYPE_CHECKING:
    import pandas as pd

_CHART_CONFIG = {
    "displaylogo": False,
    "modeBarButtonsToRemove": ["select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale2d"],
    "toImageButtonOptions": {"scale": 2, "filename": "rollscope"},
}
_HEADER_HEIGHT, _ROW_HEIGHT = 38, 35
_MOST_DECIMALS = 5
FILM_SUFFIXES = ("gif", "mp4")
_MEDIA_TYPES = {".gif": "image/gif", ".mp4": "video/mp4", ".csv": "text/csv"}


@contextmanager
def pinnable(key: str, view: View) -> Iterator[None]:
    """Put the buttons in the margin beside what the block draws."""
    with st.container(key=f"pinnable-{key}"):
        yield
        with st.container(key=f"tools-{key}"):
            _buttons(key, view)


def show_verdict(view: View, detail: str) -> None:
    """The answer that a page leads with."""
    with pinnable("verdict", view):
        headline(view.headline, detail)


@st.fragment
def _buttons(key: str, view: View) -> None:
    if can_launch() and st.button(
        "Pin", key=f"pin.{key}", icon=":material/push_pin:", type="tertiary", help="Pin to the report"
    ):
        _pin(view)
    python = st.popover(
        "Show the Python",
        key=f"python.{key}",
        icon=":material/code:",
        type="tertiary",
        help="Show the Python",
        on_change="rerun",
    )
    if python.open:
        with python, st.container(key=f"snippet-{key}"), errors_shown():
            st.code(view.provenance.python, "python", wrap_lines=True)
            st.caption("A notebook shares this workspace, so it reuses the episodes that are stored.")
    if view.page_figure or view.figure or view.clips:
        about = "Figure for a paper"
        figure = st.popover(
            about,
            key=f"paper.{key}",
            icon=":material/download:",
            type="tertiary",
            help=about,
            on_change="rerun",
        )
        if figure.open:
            with figure, st.container(key=f"snippet-figure-{key}"):
                figure_panel(key, view)


def _pin(view: View) -> None:
    with errors_toasted():
        kept = pin(view)
        st.toast(f"Pinned **{plain(kept.title)}**. It is on the Report page.", icon=":material/push_pin:")


def show_chart(
    view: View,
    key: str,
    *,
    clickable: bool = True,
    tallest: int | None = None,
    on_click: Callable[..., None] | None = None,
) -> list[Any] | None:
    """In the run that a click causes, return the clicked point's customdata.

    Args:
        tallest: a figure that is taller than this scrolls.
        on_click: is given that customdata as its arguments instead, before the page is drawn again.
    """
    figure = view.page_figure or view.figure
    assert figure is not None, f"{view.title} is not a chart."
    with pinnable(key, view):
        _draw(figure, key, clickable=clickable, tallest=tallest, on_click=on_click)
    return take_click(key)


def show_live_chart(figure: Figure, key: str) -> None:
    """A running job's curves, which cannot be pinned."""
    _draw(figure, key, clickable=False)


def _draw(
    figure: Figure,
    key: str,
    *,
    clickable: bool,
    tallest: int | None = None,
    on_click: Callable[..., None] | None = None,
) -> None:
    # Plotly fades every other point after a click. The page marks what is playing instead.
    for trace in figure.select_traces(lambda trace: trace.type in ("scatter", "scattergl", "bar")):
        opacity = trace.marker.opacity if isinstance(trace.marker.opacity, float) else 1
        trace.unselected = {"marker": {"opacity": opacity}}
    height = figure.layout.height or 440
    window = (
        partial(st.container, height=tallest, border=False) if tallest and height > tallest else nullcontext
    )
    with window(), growing_frame(key, height):
        st.plotly_chart(
            figure,
            key=key,
            height="stretch",
            # A new chart after each click, or a second click on that point would only unselect it.
            config=_CHART_CONFIG | {"clicks": st.session_state.get(f"{key}.clicks", 0)},
            selection_mode="points",
            on_select=partial(_clicked, key, on_click) if clickable else "ignore",
        )


def take_click(key: str) -> list[Any] | None:
    """The click on a chart, for a page that must know of it before it draws that chart."""
    clicked: list[Any] | None = st.session_state.pop(f"{key}.clicked", None)
    return clicked


def _clicked(key: str, on_click: Callable[..., None] | None) -> None:
    points = [point.get("customdata") for point in st.session_state[key]["selection"]["points"]]
    for data in [data for data in points if data is not None][-1:]:
        values = list(data.values()) if isinstance(data, dict) else data if isinstance(data, list) else [data]
        st.session_state[f"{key}.clicks"] = st.session_state.get(f"{key}.clicks", 0) + 1
        if on_click is None:
            st.session_state[f"{key}.clicked"] = values
        else:
            on_click(*values)


def frame_of(view: View) -> "pd.DataFrame":
    assert view.frame is not None, f"{view.title} is not a table."
    return view.frame


def show_table(view: View, key: str) -> None:
    """A few rows as text, which reads better on a projector than a grid."""
    table = readable(frame_of(view))
    kinds = [
        ' class="number"' if any(_is_number(row[place]) for row in table.rows) else ""
        for place in range(len(table.columns))
    ]

    def line(tag: str, cells: Any) -> str:
        texts = (html.escape(printable(_cell_text(cell))) for cell in cells)
        return "".join(f"<{tag}{kind}>{text}</{tag}>" for kind, text in zip(kinds, texts, strict=True))

    lines = [line("th", table.columns), *(line("td", row) for row in table.rows)]
    with pinnable(key, view):
        st.html(f'<div class="rollscope-table"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>')


def show_grid(view: View, key: str, *, tallest: int = 420, **options: Any) -> None:
    """Any number of rows, to sort and scroll. The options are those of `st.dataframe`."""
    frame = frame_of(view)
    columns = {name: _grid_column(name, frame[name]) for name in frame} | options.pop("column_config", {})
    with pinnable(key, view):
        st.dataframe(
            frame,
            key=key,
            column_config=columns,
            hide_index=True,
            placeholder="–",
            height=grid_height(len(frame), tallest),
            **options,
        )


def grid_height(rows: int, tallest: int) -> int:
    return min(tallest, _HEADER_HEIGHT + _ROW_HEIGHT * rows)


def number_format(values: Iterable[float | None]) -> str:
    """A grid column's format. It keeps every whole digit, two of the smallest number, and a setting exact.

    >>> columns = ([12345.6, 99.1], [0.51234, -0.071234], [0.99, 0.9999], [12345.6, 1e-7])
    >>> [number_format(column) for column in columns]
    ['%,.0f', '%,.3f', '%,.4f', '%.5g']
    """
    sizes = np.abs(np.array(list(values), dtype=float))
    if not len(sizes := sizes[np.isfinite(sizes) & (sizes > 0)]):
        return "%,.0f"
    least, typical, most = np.floor(np.log10([sizes.min(), np.median(sizes), sizes.max()])).astype(int)
    decimals = max(0, 2 - typical, 1 - least)
    if most < 1:
        exact = (places for places in range(_MOST_DECIMALS + 1) if (sizes.round(places) == sizes).all())
        decimals = max(decimals, next(exact, 0))
    return f"%,.{decimals}f" if decimals <= _MOST_DECIMALS else f"%.{max(3, most + 1)}g"


def _grid_column(name: Any, values: "pd.Series[Any]") -> Any:
    if values.dtype.kind != "f":
        return st.column_config.Column(heading(name))
    return st.column_config.NumberColumn(heading(name), format=number_format(values))


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real) and not isinstance(cell, bool)


def _cell_text(cell: Any) -> str:
    if not _is_number(cell):
        return "–" if cell is None else str(cell)
    return f"{int(cell):,}" if isinstance(cell, Integral) else number_text(cell)


def show_player(view: View, key: str, *, downloads: bool = True, waiting: str = "") -> Sequence[Track]:
    """Up to four episodes side by side. It does not wait for the films: the browser does.

    Args:
        waiting: what a spinner says, where an episode may have to be run first.
    """
    with st.spinner(waiting) if waiting else nullcontext():
        tracks = view.clips[0].tracks()
    component = st.components.v2.component("player", js=component_script(), css=player_style())
    with pinnable(key, view):
        # Streamlit would import pandas to search a dict for frames, which delays the first paint.
        component(data=[player_data(tracks)], key=key)
    if downloads:
        with st.container(horizontal=True):
            download_buttons(tracks, key)
    return tracks


def download_buttons(tracks: Sequence[Track], key: str) -> None:
    films = [track.film.future for track in tracks if track.film is not None]
    failed = any(film.done() and (film.cancelled() or film.exception() is not None) for film in films)
    words = " vs ".join(track.title for track in tracks) + " " + tracks[0].subtitle.partition(" · ")[0]
    name = re.sub(r"[^A-Za-z0-9.]+", "-", words).strip("-.")[:120] or "episode"
    for suffix in FILM_SUFFIXES:
        write = partial(write_tracks, tracks)
        film_button(
            suffix.upper(), write, f"{name}.{suffix}", key=f"{key}.{suffix}", disabled=failed or not films
        )


def film_button(label: str, write: Callable[[Path], Path], name: str, **widget: Any) -> None:
    """The film is written on a click."""

    def film() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return write(Path(folder) / f"film{Path(name).suffix}").read_bytes()

    download_button(label, film, name, **widget)


def download_button(label: str, content: bytes | Callable[[], bytes | str], name: str, **widget: Any) -> None:
    kind = _MEDIA_TYPES.get(Path(name).suffix)
    st.download_button(label, content, name, kind, icon=":material/download:", on_click="ignore", **widget)
