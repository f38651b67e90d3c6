"""A Plotly figure's subplots and axes, and the Matplotlib calls that set those axes up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollscope.report.figures.lettering import Lettering, plain_text
from rollscope.report.figures.marks import unsupported
from rollscope.specs import Json
from rollscope.views.source import Code, call

_THOUSANDS_FROM = 10_000


@dataclass(kw_only=True)
class Axis:
    letter: str
    settings: Json
    group: str
    """Axes with the same one share their scale."""
    names: dict[float, str]
    """Its labelled ticks, or its categories, by place."""
    title: str
    values: list[float] = field(default_factory=list)

    @property
    def is_visible(self) -> bool:
        return bool(self.settings.get("visible", True))

    @property
    def span(self) -> float:
        return float(np.ptp(self.settings.get("range") or [*self.values, *self.names] or [0])) or 1.0

    @property
    def slot(self) -> float:
        """The share of the axis that lies between two names."""
        gap = float(min(np.diff(sorted(self.names)), default=1))
        return min(1.0, gap / (self.span + gap * (not self.settings.get("range"))))

    def places(self, given: list[Any]) -> list[Any]:
        """Categories as the numbers that they are drawn at."""
        if self.settings.get("type") == "category" or any(isinstance(one, str) for one in given):
            known = {name: place for place, name in self.names.items()}
            given = [None if one is None else known.setdefault(plain_text(one), len(known)) for one in given]
            self.names = {place: name for name, place in known.items()}
        self.values += [one for one in given if one is not None]
        return given

    def name_at(self, place: float) -> str | None:
        """Of the row or column that a mark is in, though it may be jittered."""
        if not np.isfinite(place) or not self.names:
            return None
        nearest = min(self.names, key=lambda tick: abs(tick - place))
        return self.names[nearest].replace("\n", " ") if abs(nearest - place) <= 0.5 else None

    def calls(self, labels: list[str], length: float, slanted: bool = False) -> Iterator[str]:
        """`labels` stand for its names. It is `length` inches long."""
        own, letter, get = f"ax.{self.letter}axis", self.letter, self.settings.get
        is_log, on_top = get("type") == "log", get("side") == "top"
        if is_log:
            yield call(f"ax.set_{letter}scale", "log")
        if on_top:
            yield f'{own}.tick_top()\n{own}.set_label_position("top")'
        if self.names:
            slant = {"rotation": 45, "ha": "left" if on_top else "right", "rotation_mode": "anchor"}
            yield call(f"{own}.set_ticks", list(self.names), labels, **(slant if slanted else {}))
        else:
            yield from self._numbers(own, length)
        if limits := get("range"):
            yield call(f"ax.set_{letter}lim", *(10**end if is_log else end for end in limits))
        elif get("rangemode") == "tozero" and min(self.values, default=0) >= 0:
            yield call(f"ax.set_{letter}lim", 0)
        if get("autorange") == "reversed":
            yield f"{own}.set_inverted(True)"
        if get("zeroline"):
            yield call("ax.axhline" if letter == "y" else "ax.axvline", 0, color="0.5", linewidth=0.5)
        if get("showgrid", letter == "y") and self.is_visible:
            yield f"{own}.grid(True)"
        if not self.is_visible:
            side = "left" if letter == "y" else "bottom"
            yield f'{own}.set_visible(False)\nax.spines["{side}"].set_visible(False)'

    def _numbers(self, own: str, length: float) -> Iterator[str]:
        text = Code('lambda value, _: f"{value:.10g}".replace("-", "−")')
        if "%" in self.settings.get("tickformat", ""):
            text = Code('lambda value, _: f"{100 * value:.6g}%".replace("-", "−")')
        elif max(map(abs, self.values), default=0) >= _THOUSANDS_FROM and self.span >= 1000:
            text = call("ticker.EngFormatter", sep="")
        if self.settings.get("type") != "log":
            most = int(np.clip(length / (0.33 if self.letter == "x" else 0.2), 3, 8))
            yield call(f"{own}.set_major_locator", call("ticker.MaxNLocator", most, steps=[1, 2, 5, 10]))
        else:
            finer = (1, 2, 5) if self.settings.get("dtick") == "D2" else (1,)
            yield call(f"{own}.set_major_locator", call("ticker.LogLocator", subs=finer))
            yield f"{own}.set_minor_locator(ticker.NullLocator())"
        yield call(f"{own}.set_major_formatter", text)

    def label_width(self, lettering: Lettering, room: float) -> float:
        """What a y axis's ticks and title take, with names wrapped to this room."""
        if not self.is_visible:
            return 0
        names = [lettering.wrapped(name, room) for name in self.names.values()] or ["−1000"]
        return max(map(lettering.width, names)) + 0.08 + 0.17 * bool(self.title)


@dataclass(kw_only=True)
class Panel:
    x: Axis
    y: Axis
    refs: tuple[str, str]
    """Plotly's names of its axes, such as `x2` and `y2`."""
    title: str = ""
    traces: list[tuple[int, Json]] = field(default_factory=list)
    shapes: list[Json] = field(default_factory=list)
    annotations: list[Json] = field(default_factory=list)

    @property
    def corner(self) -> tuple[float, float]:
        """Its distance from the figure's top and left."""
        return 1 - self.y.settings.get("domain", (0, 1))[1], self.x.settings.get("domain", (0, 1))[0]

    @property
    def is_matrix(self) -> bool:
        return any(trace.get("type") == "heatmap" for _, trace in self.traces)


def panels_of(figure: Json) -> list[Panel]:
    """Those that hold something, in reading order. Their traces have numbers for x and y."""
    layout, found = figure["layout"], dict[tuple[str, str], Panel]()

    def panel(x: str, y: str) -> Panel:
        return found.setdefault((x, y), Panel(x=_axis(layout, x), y=_axis(layout, y), refs=(x, y)))

    for number, trace in enumerate(figure["data"], start=1):
        if trace.get("visible", True) is True:
            own = panel(trace.get("xaxis", "x"), trace.get("yaxis", "y"))
            x, y = _coordinates(trace)
            own.traces.append((number, {**trace, "x": own.x.places(x), "y": own.y.places(y)}))
    panels = sorted(found.values() or [panel("x", "y")], key=lambda one: one.corner)
    for shape in layout.get("shapes", ()):
        _panel_for(shape, panels).shapes.append(shape)
    for note in layout.get("annotations", ()):
        if (titled := _titled_by(note, panels)) is not None:
            titled.title = plain_text(note)
        else:
            _panel_for(note, panels).annotations.append(note)
    return panels


def _coordinates(trace: Json) -> tuple[list[Any], list[Any]]:
    """Where one is left out, Plotly counts from 0."""
    x, y = trace.get("x"), trace.get("y")
    across, down = (len(z[0]), len(z)) if (z := trace.get("z")) else (len(y or ()), len(x or ()))
    down = 0 if trace.get("type") in ("box", "violin") else down
    return list(range(across)) if x is None else x, list(range(down)) if y is None else y


def _axis(layout: Json, ref: str) -> Axis:
    def settings(name: str) -> Json:
        return dict(layout.get(f"{name[0]}axis{name[1:]}", {}))

    own = settings(ref)
    if own.get("overlaying") or own.get("type") in ("date", "multicategory"):
        raise unsupported("a second scale or dates on an axis")
    group = own.get("matches", ref)
    # Any of the panels that share a scale may come first in a row, so each can show its labels.
    kin = [one for name, one in layout.items() if re.match(r"[xy]axis", name) and one.get("matches") == group]
    titles = (plain_text(one.get("title")) for one in (own, settings(group), *kin))
    own = {**settings(group), **own, "showticklabels": settings(group).get("showticklabels", True)}
    ticks = own.get("tickvals", ())
    labels = map(plain_text, own["ticktext"]) if "ticktext" in own else (f"{tick:.10g}" for tick in ticks)
    names = dict(zip(ticks, labels, strict=False))
    return Axis(letter=ref[0], settings=own, group=group, names=names, title=next(filter(None, titles), ""))


def _panel_for(item: Json, panels: list[Panel]) -> Panel:
    x, y = (item.get(f"{letter}ref", letter).removesuffix(" domain") for letter in "xy")
    # What is placed on the paper goes with the first panel.
    return max(panels, key=lambda one: (one.refs[1] == y, y != "paper" and one.refs[0] == x))


def _titled_by(note: Json, panels: list[Panel]) -> Panel | None:
    """`make_subplots` writes each title as an annotation at the middle of its panel's top edge."""
    for panel in panels if note.get("xref") == note.get("yref") == "paper" else ():
        top = sum(panel.x.settings.get("domain", (0, 1))) / 2, 1 - panel.corner[0]
        if np.allclose(top, (note.get("x", -1), note.get("y", -1))):
            return panel
    return None
