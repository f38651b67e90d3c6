"""Plotly's traces and shapes as rows of a table, and the Matplotlib calls that draw those rows.

The calls are Python source, in which `ax` is the panel and `p` the trace's rows. Whatever comes from the
figure enters it through `literal`, so a user's text stays text.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from plotly.colors import get_colorscale

from rollscope.errors import UsageError
from rollscope.report.figures.lettering import plain_text
from rollscope.specs import Json
from rollscope.views.source import Code, call, literal
from rollscope.views.theme import NEUTRAL, PALETTE

INK = "#1a1a1a"
_POINTS_PER_PIXEL = 0.42
_DASHES = {"dash": "--", "longdash": "--", "dot": ":", "dashdot": "-.", "longdashdot": "-."}
_STEPS = {"hv": "steps-post", "vh": "steps-pre", "hvh": "steps-mid"}
_SYMBOLS = {
    "circle": "o",
    "square": "s",
    "diamond": "D",
    "x": "X",
    "cross": "P",
    "star": "*",
    "triangle-up": "^",
    "triangle-down": "v",
    "triangle-left": "<",
    "triangle-right": ">",
    "line-ns": "|",
    "line-ew": "_",
}
_MOST_VECTOR_CELLS = 2500
X, Y = Code("p.x"), Code("p.y")


@dataclass
class Marks:
    columns: dict[str, Sequence[Any]]
    calls: list[str] = field(default_factory=list)
    """The first draws what a legend shows."""
    scale: tuple[Json, str] | None = None
    """A colour bar's settings, and the call whose colours it explains."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What a trace needs to know of the chart around it."""

    layout: Json
    colour: str
    """Its own, if it names none."""
    lane: tuple[int, int]
    """Its place among the panel's traces of its type, and their number."""


def marks_of(trace: Json, setting: Setting) -> Marks:
    """`trace` has numbers for its x and y, whatever its axes show."""
    kind = trace.get("type", "scatter")
    if kind not in _KINDS or trace.get("stackgroup") or trace.get("fill") not in (None, "none", "toself"):
        raise unsupported(f"this kind of {kind} trace")
    return _KINDS[kind](trace, setting)


def unsupported(what: str) -> UsageError:
    return UsageError(f"A figure for a paper cannot show {what}. Plotly's own write_image can.")


def colour(given: Any, opacity: float = 1.0) -> str:
    """
    >>> colour("rgba(255, 0, 0, 0.5)"), colour("white", 0.2), colour("#2E86DE")
    ('#ff000080', '#ffffff33', '#2e86de')
    """
    if str(given).startswith("rgb"):
        red, green, blue, *alpha = map(float, re.findall(r"[\d.]+(?:e-\d+)?", given))
        given, opacity = (red / 255, green / 255, blue / 255), opacity * (alpha or [1])[0]
    return str(to_hex(given) + (f"{round(255 * opacity):02x}" if opacity < 1 else ""))


def _points(pixels: float) -> float:
    return round(pixels * _POINTS_PER_PIXEL, 2)


def _each(value: Any, count: int) -> list[Any]:
    return value if isinstance(value, list) else [value] * count


def _numbers(values: Any) -> Any:
    return np.array(values, dtype=float)


def _stroke(line: Json, usual: str) -> dict[str, Any]:
    shade, width = colour(line.get("color", usual)), _points(line.get("width", 2))
    return {"color": shade, "linewidth": width, "linestyle": _DASHES.get(line.get("dash", ""))}


def _scatter(trace: Json, setting: Setting) -> Marks:
    x, y, line, marker = trace["x"], trace["y"], trace.get("line", {}), trace.get("marker", {})
    own = next(
        one for one in (line.get("color"), marker.get("color"), setting.colour) if isinstance(one, str)
    )
    if trace.get("fill") == "toself":
        return _band(trace, colour(trace["fillcolor"]) if "fillcolor" in trace else colour(own, 0.5))
    marks, modes = Marks({"x": x, "y": y}), trace.get("mode", "lines+markers" if len(x) < 20 else "lines")
    if "lines" in modes:
        look = {
            **_stroke(line, own),
            "drawstyle": _STEPS.get(line.get("shape")),
            "alpha": trace.get("opacity"),
        }
        marks.calls.append(call("ax.plot", X, Y, **look) + "[0]")
    if "markers" in modes:
        _add_markers(marks, {"color": own, **marker}, setting)
    if "text" in modes:
        marks.columns["text"] = list(map(plain_text, _each(trace.get("text"), len(x))))
    _add_error_bars(marks, trace, own)
    return marks


def _band(trace: Json, fill: str) -> Marks:
    x, y, half = trace["x"], _numbers(trace["y"]), len(trace["x"]) // 2
    if x[:half] != x[half:][::-1]:
        return Marks({"x": x, "y": y}, [call("ax.fill", X, Y, color=fill, linewidth=0) + "[0]"])
    low, high = np.sort([y[:half], y[half:][::-1]], axis=0)
    edges, step = (Code("p.y_low"), Code("p.y_high")), _STEPS.get(trace.get("line", {}).get("shape"), "")
    drawing = call("ax.fill_between", X, *edges, color=fill, linewidth=0, step=step[6:] or None)
    return Marks({"x": x[:half], "y_low": low, "y_high": high}, [drawing])


def _add_markers(marks: Marks, marker: Json, setting: Setting) -> None:
    count, opacity = len(marks.columns["x"]), marker.get("opacity", 1)
    symbols, sizes = _each(marker.get("symbol", "circle"), count), _each(marker.get("size", 6), count)
    if "arrow" in symbols:
        # Each runs from the point before it, and takes the line's place.
        marks.columns["marker"] = ["arrow" if size else "" for size in sizes]
        arrows = map(Code, ("p.x.shift()", "p.y.shift()", "p.x.diff()", "p.y.diff()"))
        look = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "inches", "width": 0.011}
        marks.calls[:] = [call("ax.quiver", *arrows, **look, color=colour(marker["color"]))]
        return
    shades = _each(marker["color"], count)
    if is_scaled := not all(isinstance(shade, str) for shade in shades):
        marks.columns["shade"] = shades
    looks = [
        (symbol, size, "" if is_scaled else colour(shade, opacity))
        for symbol, size, shade in zip(symbols, sizes, shades, strict=True)
    ]
    kinds = sorted(set(looks), key=lambda look: (look[0] != "circle", look))
    names = {
        look: look[0] if len(set(symbols)) == len(kinds) else f"{look[0]} {n}" for n, look in enumerate(kinds)
    }
    if len(kinds) > 1:
        marks.columns["marker"] = [names[look] for look in looks]
    for symbol, size, shade in kinds:
        rows = f"p[p.marker == {literal(names[symbol, size, shade])}]" if len(kinds) > 1 else "p"
        place = Code(f"{rows}.x"), Code(f"{rows}.y")
        shape = _SYMBOLS.get(str(symbol).removesuffix("-open"), "o")
        across = round(_points(size) * {"D": 0.8, "X": 1.15, "*": 1.5}.get(shape, 1), 2)
        if is_scaled:
            scale = setting.layout.get(marker["coloraxis"], {}) if "coloraxis" in marker else marker
            look = _colour_scale(scale, "c", marker.get("every_shade", shades))
            look |= {"c": Code(f"{rows}.shade"), "s": round(across**2, 1), "alpha": opacity, "linewidths": 0}
            marks.calls.append(call("ax.scatter", *place, marker=shape, **look))
            marks.scale = (scale["colorbar"], marks.calls[-1]) if "colorbar" in scale else None
            # Points with no level, such as a baseline's among checkpoints, are still points.
            if None in shades:
                blank = (Code(f"{one}[p.shade.isna()]") for one in place)
                marks.calls.append(call("ax.plot", *blank, shape, markersize=across, color=NEUTRAL))
            continue
        is_open = str(symbol).endswith("-open")
        edge = _points(marker.get("line", {}).get("width", 1)) if is_open else 0
        look = {"color": shade, "markeredgewidth": edge, "markerfacecolor": "none" if is_open else None}
        if shade[7:] != "00" or marks.columns["x"] == [None]:  # Clear markers only take a page's clicks.
            marks.calls.append(call("ax.plot", *place, shape, markersize=across, **look) + "[0]")


def _colour_scale(scale: Json, prefix: str, values: Any) -> dict[str, Any]:
    stops = scale.get("colorscale", "Viridis")
    stops = get_colorscale(stops) if isinstance(stops, str) else stops
    # Matplotlib wants no two stops in one place.
    places = np.array([place for place, _ in stops], dtype=float)
    places[1:] += 1e-6 * (np.diff(places) == 0)
    pairs = [(round(place, 6), colour(shade)) for place, (_, shade) in zip(places, stops, strict=True)]
    known = [value for value in _numbers(values).ravel() if np.isfinite(value)] or [0]
    ends = {f"v{end.__name__}": scale.get(f"{prefix}{end.__name__}", end(known)) for end in (min, max)}
    return {"cmap": call("colors.LinearSegmentedColormap.from_list", "", pairs), **ends}


def _add_error_bars(marks: Marks, trace: Json, usual: str) -> None:
    for axis, function, across in (("x", "ax.hlines", Y), ("y", "ax.vlines", X)):
        if "array" in (bars := trace.get(f"error_{axis}", {})):
            middle = _numbers(marks.columns[axis])
            marks.columns[f"{axis}_low"] = middle - _numbers(bars.get("arrayminus", bars["array"]))
            marks.columns[f"{axis}_high"] = middle + _numbers(bars["array"])
            look = {"color": colour(bars.get("color", usual)), "linewidth": _points(bars.get("thickness", 2))}
            ends = Code(f"p.{axis}_low"), Code(f"p.{axis}_high")
            marks.calls.append(call(function, across, *ends, **look, zorder=1.5))


def _bar(trace: Json, setting: Setting) -> Marks:
    mode, (lane, lanes) = setting.layout.get("barmode", "group"), setting.lane
    if "base" in trace or (mode in ("stack", "relative") and lanes > 1):
        raise unsupported("stacked bars")
    along, function = ("y", "ax.barh") if trace.get("orientation") == "h" else ("x", "ax.bar")
    lane, lanes = (lane, lanes) if mode == "group" else (0, 1)
    slot = 0.8 * float(min(np.diff(np.unique(_numbers(trace[along]))), default=1)) / lanes
    width = trace.get("width", slot)
    shift = trace["offset"] + width / 2 if "offset" in trace else slot * (lane - (lanes - 1) / 2)
    marker, place = trace.get("marker", {}), Code(f"p.{along}" + f" + {literal(shift)}" * bool(shift))
    fills = [colour(one, marker.get("opacity", 1)) for one in _each(marker.get("color", setting.colour), 1)]
    edge = marker.get("line", {})
    look = {"color": fills, "linewidth": [_points(one) for one in _each(edge.get("width", 0), 1)]}
    drawing = call(
        function, place, X if along == "y" else Y, width, **look, edgecolor=colour(edge.get("color", INK))
    )
    marks = Marks({"x": trace["x"], "y": trace["y"]}, [drawing])
    _add_error_bars(marks, trace, INK)
    if shift:
        marks.calls[1:] = [one.replace(f"p.{along},", f"{place},") for one in marks.calls[1:]]
    return marks


def _box(trace: Json, setting: Setting) -> Marks:
    if "q1" not in trace or trace.get("orientation") == "h":
        raise unsupported("a box plot of raw values")
    lane, lanes = setting.lane if setting.layout.get("boxmode") == "group" else (0, 1)
    ink, half = colour(trace.get("line", {}).get("color", setting.colour)), round(0.3 / lanes, 3)
    at = f"p.x + {0.7 / lanes * (lane - (lanes - 1) / 2):.3f}"
    names = {"x": "x", "y": "median", "y_low": "lowerfence", "y_high": "upperfence", "q1": "q1", "q3": "q3"}
    look = {"color": colour(trace.get("fillcolor", "white")), "edgecolor": ink, "linewidth": 0.8}
    line = {"color": ink, "linewidth": 0.8}
    calls = [
        call("ax.bar", Code(at), Code("p.q3 - p.q1"), 2 * half, Code("p.q1"), **look),
        call("ax.hlines", Y, Code(f"{at} - {half}"), Code(f"{at} + {half}"), **line),
        call("ax.vlines", Code(at), Code("p.y_low"), Code("p.q1"), **line),
        call("ax.vlines", Code(at), Code("p.q3"), Code("p.y_high"), **line),
    ]
    return Marks({column: trace[name] for column, name in names.items()}, list(calls))


def _violin(trace: Json, setting: Setting) -> Marks:
    if trace.get("orientation") != "h" or "y0" not in trace:
        raise unsupported("this kind of violin")
    values, row = _numbers(trace["x"]), trace["y0"]
    # Silverman's rule, as Plotly applies it.
    spread = min(values.std(ddof=1), np.ptp(np.quantile(values, (0.25, 0.75))) / 1.349)
    bandwidth = max(1.059 * spread * len(values) ** -0.2, np.ptp(values) / 100) / values.std(ddof=1)
    look = {"widths": trace.get("width", 0.8), "showextrema": False, "bw_method": round(bandwidth, 4)}
    body = call("ax.violinplot", X, [row], orientation="horizontal", **look) + '["bodies"][0].set'
    fill = colour(trace.get("fillcolor", setting.colour))
    return Marks({"x": values, "y": [row] * len(values)}, [call(body, alpha=Code("None"), facecolor=fill)])


def _heat_map(trace: Json, _setting: Setting) -> Marks:
    shades = _numbers(trace["z"])
    rows, columns = shades.shape
    if trace["x"] != list(range(columns)) or trace["y"] != list(range(rows)):
        raise unsupported("a heat map with uneven cells")
    y, x = np.indices(shades.shape)
    marks = Marks({"x": x.ravel(), "y": y.ravel(), "shade": shades.ravel()})
    if "texttemplate" in trace and "text" in trace:
        marks.columns["text"] = [plain_text(text) for row in trace["text"] for text in row]
    edges = (Code(f"np.arange({count + 1}) - 0.5") for count in (columns, rows))
    cells, look = Code('p.pivot(index="y", columns="x", values="shade")'), _colour_scale(trace, "z", shades)
    gaps = {"edgecolors": "white", "linewidth": 0.8} if trace.get("xgap") else {}
    is_large = shades.size > _MOST_VECTOR_CELLS or None
    marks.calls.append(call("ax.pcolormesh", *edges, cells, **look, **gaps, rasterized=is_large))
    marks.scale = (trace.get("colorbar", {}), marks.calls[0]) if trace.get("showscale", True) else None
    return marks


def shape_call(shape: Json) -> str:
    """A line, a rectangle or a circle. One whose reference is not an axis spans the panel that way."""
    x0, x1, y0, y1 = (shape[corner] for corner in ("x0", "x1", "y0", "y1"))
    wide, tall = (bool(re.search("paper|domain", shape.get(f"{axis}ref", ""))) for axis in "xy")
    look = _stroke(shape.get("line", {}), INK) | {"zorder": 0.8 if shape.get("layer") == "below" else 2.5}
    if shape["type"] == "line":
        if wide or tall:
            return call("ax.axhline", y0, **look) if wide else call("ax.axvline", x0, **look)
        return call("ax.plot", [x0, x1], [y0, y1], **look) + "[0]"
    look |= {"edgecolor": look.pop("color"), "facecolor": colour(shape.get("fillcolor", "rgba(0,0,0,0)"))}
    if wide or tall:
        return call("ax.axhspan", y0, y1, **look) if wide else call("ax.axvspan", x0, x1, **look)
    patch, corner = ("Rectangle", (x0, y0))
    if shape["type"] == "circle":
        patch, corner = "Ellipse", ((x0 + x1) / 2, (y0 + y1) / 2)
    return call("ax.add_patch", call(f"patches.{patch}", corner, x1 - x0, y1 - y0, **look))


def usual_colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


_KINDS: Mapping[str, Callable[[Json, Setting], Marks]] = {
    "scatter": _scatter,
    "scattergl": _scatter,
    "bar": _bar,
    "box": _box,
    "violin": _violin,
    "heatmap": _heat_map,
}
