"""A Plotly figure as a table of its points, and a Matplotlib script that draws them at print size.

The exported figure is made by running that script on that table, so the three cannot differ.
Lengths are in inches.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.formats.tables import to_csv
from rollscope.report.figures.lettering import SMALLEST, Lettering, plain_text
from rollscope.report.figures.marks import INK, Setting, colour, marks_of, shape_call, usual_colour
from rollscope.report.figures.panels import Axis, Panel, panels_of
from rollscope.report.options import FigureOptions
from rollscope.specs import Json
from rollscope.views.source import Code, call, literal

_COLUMNS = (
    *("part", "panel", "series", "x", "y", "x_low", "x_high", "y_low", "y_high"),
    *("q1", "q3", "shade", "marker", "x_label", "y_label", "text"),
)
_NARROWEST_PANEL, _GAP, _KEY_WIDTH, _COLOUR_BAR, _TALLEST = 0.95, 0.12, 0.36, 0.6, 100
_STYLE = {
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlepad": 4,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    **{f"{axis}tick.major.{name}": size for axis in "xy" for name, size in (("size", 2), ("width", 0.5))},
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.handlelength": 1.6,
    "legend.borderpad": 0.3,
    "legend.labelspacing": 0.3,
}
_OPENING = '''"""Draws a figure from its points. Edit it freely: it needs only Matplotlib and pandas."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import colors, patches, ticker
from matplotlib.figure import Figure

here = Path(__file__).parent
mpl.rcdefaults()'''


@dataclass(frozen=True, kw_only=True)
class Drawing:
    script: str
    points: str
    """As CSV."""
    notes: list[str]
    """What will not read well, and what to do about it."""


def drawing_of(figure: Json, options: FigureOptions, points_name: str, figure_name: str) -> Drawing:
    """Raises `UsageError` for a chart that it cannot draw in full."""
    page = _Page(figure, options)
    # The colour bar and the legend follow from the panels, and the height from all three.
    body = [line for place in range(len(page.panels)) for line in page.panel_calls(place)]
    body += ["", *page.legend_calls()]
    size = (options.inches, options.height or round(min(page.height, _TALLEST), 2))
    fonts = Lettering.of(options, "".join(body))
    style = fonts.settings | _STYLE
    settings = "".join(f"    {literal(name)}: {literal(one)},\n" for name, one in style.items())
    table = Code(f"here / {literal(points_name)}")
    reading = call("pd.read_csv", table, low_memory=False)
    lines = [
        _OPENING,
        f"mpl.rcParams.update({{\n{settings}}})",
        f"points = {reading}",
        f"figure = {call('Figure', figsize=size, layout='constrained')}",
        "figure.get_layout_engine().set(w_pad=0.02, h_pad=0.02, wspace=0.04, hspace=0.04)",
        "panels = []",
        *body,
        f'\nif __name__ == "__main__":\n    figure.savefig(here / {literal(figure_name)})\n',
    ]
    used = [name for name in _COLUMNS if name in ("part", "x", "y") or name in page.filled]
    points = to_csv(used, ([row.get(name) for name in used] for row in page.rows))
    return Drawing(
        script="\n".join(lines), points=points, notes=list(dict.fromkeys(page.notes + fonts.notes))
    )


class _Page:
    """Lays the panels out for a width. Where a row of them would be too narrow, it wraps."""

    def __init__(self, figure: Json, options: FigureOptions) -> None:
        self.layout, self.panels, self.width = figure["layout"], panels_of(figure), options.inches
        self.type = Lettering.of(options)
        self.notes: list[str] = []
        self.rows: list[dict[str, Any]] = []
        self.filled: set[str] = set()
        self.keys: list[tuple[int, str, str]] = []
        self.shades = [
            shade
            for trace in figure["data"]
            if "coloraxis" in trace.get("marker", {})
            for shade in trace["marker"]["color"]
        ]
        self.has_scale = False
        self.name_room = min(0.46 * self.width, 2.0)
        labels = max(panel.y.label_width(self.type, self.name_room) for panel in self.panels)
        self.shares_y = len({panel.y.group for panel in self.panels}) == 1
        self.shares_x = len({panel.x.group for panel in self.panels}) == 1
        free = self.width - _COLOUR_BAR * (bool(self.shades) or any(map(_has_bar, figure["data"])))

        def panel_width(columns: int) -> float:
            return (free - labels * (1 if self.shares_y else columns)) / columns - _GAP

        columns = len({panel.corner[1] for panel in self.panels})
        while columns > 1 and panel_width(columns) < _NARROWEST_PANEL:
            columns -= 1
        lines = math.ceil(len(self.panels) / columns)
        self.grid = (lines, math.ceil(len(self.panels) / lines))
        self.across = max(0.5, panel_width(self.grid[1]))
        self.heights = [0.0] * lines
        self.height = 0.08

    def panel_calls(self, place: int) -> Iterator[str]:
        panel, (line, column) = self.panels[place], divmod(place, self.grid[1])
        shared = {
            f"share{letter}": Code(f"panels[{groups.index(groups[place])}]")
            for letter in "xy"
            if (groups := [getattr(one, letter).group for one in self.panels]).index(groups[place]) < place
        }
        yield f"\nax = {call('figure.add_subplot', *self.grid, place + 1, **shared)}\npanels.append(ax)"
        if any(trace.get("type") == "box" for _, trace in panel.traces):
            yield "ax.use_sticky_edges = False"
        cells: list[str] = []
        for number, trace in panel.traces:
            yield from self._trace_calls(place, number, trace, cells)
        for shape in panel.shapes:
            yield self._keyed({"showlegend": False, **shape}, shape_call(shape))
        yield from map(self._annotation_call, panel.annotations)
        names = [self.type.wrapped(name, self.name_room) for name in panel.y.names.values()]
        tall = self._panel_height(panel, self.type.height([*names, *cells]))
        is_inner = self.shares_x and place + self.grid[1] < len(self.panels)
        labels, slanted = self._column_names(panel.x)
        yield from panel.x.calls(labels, self.across, slanted)
        yield from panel.y.calls(names, tall)
        titles = {"title": self.type.wrapped(panel.title, self.across + _GAP)}
        for axis, room, repeats in (
            (panel.x, self.across, is_inner),
            (panel.y, tall, self.shares_y and column),
        ):
            is_alone = self.panels[0] is self.panels[-1]
            if repeats or (is_alone and not axis.settings["showticklabels"]):
                side = "labelbottom" if axis.letter == "x" else "labelleft"
                yield call("ax.tick_params", axis.letter, length=0, **{side: False})
            if not repeats:
                titles[f"{axis.letter}label"] = self.type.wrapped(axis.title, room + _GAP)
        if any(titles.values()):
            yield call("ax.set", **{name: text for name, text in titles.items() if text})
        if panel.y.settings.get("scaleanchor"):
            yield 'ax.set_aspect("equal")'
        if panel.is_matrix:
            yield "ax.spines[:].set_visible(False)\nax.tick_params(length=0)\nax.grid(False)"
        ticks = (
            0.72 * max(map(self.type.width, labels)) + 0.08 if slanted else self.type.height([*labels, "0"])
        )
        around = sum(self.type.height([titles.get(name, "")]) for name in ("title", "xlabel"))
        whole = tall + around + 0.12 + ticks * (not is_inner)
        self.height += max(0, whole - self.heights[line])
        self.heights[line] = max(self.heights[line], whole)

    def legend_calls(self) -> Iterator[str]:
        if title := self.type.wrapped(plain_text(self.layout.get("title")), 0.85 * self.width):
            self.height += self.type.height([title]) + 0.06
            yield call("figure.suptitle", title)
        is_wanted = sum(len(one.traces) + len(one.shapes) for one in self.panels) > 1
        if not self.keys or not self.layout.get("showlegend", is_wanted):
            return
        keys = sorted(self.keys, key=lambda key: key[0])
        names = [self.type.wrapped(name, self.width - _KEY_WIDTH) for _, _, name in keys]
        widths = np.array([self.type.width(name) + _KEY_WIDTH for name in names])
        fits = (n for n in range(len(keys), 0, -1) if sum(map(max, np.array_split(widths, n))) <= self.width)
        lines = math.ceil(len(keys) / next(fits, 1))
        columns = np.array_split(np.array(names, dtype=object), math.ceil(len(keys) / lines))
        self.height += self.type.height("\n".join(column) for column in columns) * 1.1 + 0.13
        handles = [Code(variable) for _, variable, _ in keys]
        yield call("figure.legend", handles, names, loc="outside lower center", ncols=len(columns))

    def _trace_calls(self, place: int, number: int, trace: Json, cells: list[str]) -> Iterator[str]:
        panel = self.panels[place]
        kin = [other for other, one in panel.traces if one.get("type") == trace.get("type")]
        if "coloraxis" in trace.get("marker", {}):
            trace = {**trace, "marker": {**trace["marker"], "every_shade": self.shades}}
        setting = Setting(
            layout=self.layout, colour=usual_colour(number - 1), lane=(kin.index(number), len(kin))
        )
        marks = marks_of(trace, setting)
        if not len(marks.columns["x"]):
            return
        series = plain_text(trace.get("name") or trace.get("legendgroup"))
        self._add_rows(panel, marks.columns, part=number, series=series, panel_name=panel.title or place + 1)
        yield f"\np = points[points.part == {number}]" + f"  # {series!r}" * bool(series)
        for order, drawing in enumerate(marks.calls):
            if marks.scale and drawing == marks.scale[1] and not self.has_scale:
                self.has_scale = True
                label = plain_text(marks.scale[0].get("title")).replace("\n", " ")
                yield f"shaded = {drawing}\n{call('figure.colorbar', Code('shaded'), label=label, aspect=25)}"
                drawing = "shaded"
            yield drawing if order else self._keyed(trace, drawing)
        if texts := list(marks.columns.get("text", ())):
            yield self._text_call(panel, trace, texts, cells)

    def _add_rows(self, panel: Panel, columns: Json, *, part: int, series: str, panel_name: Any) -> None:
        for values in zip(*columns.values(), strict=True):
            row = dict(zip(columns, values, strict=True))
            # A legend's key is a trace with one empty point.
            if row["x"] is None and row.get("y") is None and len(columns["x"]) == 1:
                continue
            row |= {"part": part, "series": series, "panel": panel_name if len(self.panels) > 1 else None}
            for axis in (panel.x, panel.y):
                if row.get(axis.letter) is not None:
                    row[f"{axis.letter}_label"] = axis.name_at(row[axis.letter])
            self.filled |= {*columns, *(name for name, value in row.items() if value)}
            self.rows.append(row)

    def _keyed(self, item: Json, drawing: str) -> str:
        if not (item.get("name") and item.get("showlegend", True)) or item.get("type") == "heatmap":
            return drawing
        variable = f"key{len(self.keys) + 1}"
        self.keys.append((item.get("legendrank", 1000), variable, plain_text(item["name"])))
        return f"{variable} = {drawing}"

    def _text_call(self, panel: Panel, trace: Json, texts: list[str], cells: list[str]) -> str:
        size = self.type.size
        if panel.is_matrix:
            room = 0.92 * self.across / len(set(panel.x.values))
            if max(map(self.type.width, texts)) * (size - 1) / size > room:
                texts = [self.type.wrapped(text, room * size / (size - 1)) for text in texts]
            size = min(size, size * room / (max(map(self.type.width, texts)) or 1))
            if size < SMALLEST:
                self.notes.append("The cells are too narrow for their text. Give a larger width.")
            cells += texts
        inks = trace.get("textfont", {}).get("color", INK)
        inks = [colour(ink) for ink in (inks if isinstance(inks, list) else [inks] * len(texts))]
        is_above = "top" in trace.get("textposition", "")
        look = {
            "ha": "center",
            "va": "bottom" if is_above else "center",
            "size": round(max(size, SMALLEST), 1),
        }
        placing = {"xytext": (0, 3 * is_above), "textcoords": "offset points", "color": Code("ink")}
        writing = call("ax.annotate", Code("text"), Code("(x, y)"), **placing, **look, in_layout=False)
        return (
            f"texts = {literal(texts)}\ninks = {literal(inks)}\n"
            f"for x, y, text, ink in zip(p.x, p.y, texts, inks):\n    {writing}"
        )

    def _annotation_call(self, note: Json) -> str:
        on_axes = [
            letter in note and " " not in (ref := note.get(f"{letter}ref", "")) and ref != "paper"
            for letter in "xy"
        ]
        anchors = {"middle": "center", "auto": "center"}
        ha, va = (anchors.get(one, one) for one in (note.get(f"{letter}anchor", "auto") for letter in "xy"))
        return call(
            "ax.annotate",
            self.type.wrapped(plain_text(note), self.across),
            (note.get("x", 0.5), note.get("y", 0.5)),
            (2 * (ha == "left"), 1.5 * (va == "bottom")),
            xycoords=tuple("data" if is_data else "axes fraction" for is_data in on_axes),
            textcoords="offset points",
            ha=ha,
            va=va,
            color=colour(note.get("font", {}).get("color", INK)),
            annotation_clip=False,
        )

    def _column_names(self, axis: Axis) -> tuple[list[str], bool]:
        """Wrapped to their columns, or else whole and slanted."""
        room = 0.95 * self.across * axis.slot
        labels = [self.type.wrapped(name, room) for name in axis.names.values()]
        if all(self.type.width(label) <= room and label.count("\n") < 4 for label in labels):
            return labels, False
        return [name.replace("\n", " ") for name in axis.names.values()], True

    def _panel_height(self, panel: Panel, tallest_text: float) -> float:
        if panel.y.settings.get("scaleanchor"):
            return min(self.across * panel.y.span / panel.x.span, 3.0)
        if panel.annotations and not panel.y.is_visible and panel.traces:
            notes = (self.type.wrapped(plain_text(note), self.across) for note in panel.annotations)
            return panel.y.span * (1.7 * self.type.height(notes) + 0.08)
        if panel.y.names:
            roomy = min(0.3, 1.5 / len(panel.y.names)) if self.grid[0] == 1 else 0
            lanes = 0.19 * any(place % 1 for place in panel.y.values)  # Dots are spread across their row.
            return max(tallest_text + 0.035 + 0.03 * panel.is_matrix, roomy, lanes) / panel.y.slot
        if any(trace.get("marker", {}).get("symbol") == "square" for _, trace in panel.traces[:1]):
            return max(1.0, 0.08 * panel.y.span)  # Rows of squares, which must not cover one another.
        return float(np.clip(0.62 * self.across, 0.95, 1.9 if self.grid[0] == 1 else 1.15))


def _has_bar(trace: Json) -> bool:
    is_heat_map = trace.get("type") == "heatmap"
    return bool(trace.get("showscale", True) if is_heat_map else "colorbar" in trace.get("marker", {}))
