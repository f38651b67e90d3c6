"""What the player shows, and the JSON that its script reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.episode import Array
from rollscope.specs import digest
from rollscope.views.theme import PALETTE
from rollscope.workspace.films import PendingFilm

FILM_ROUTE = "/films"
MOST_TRACKS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Curve:
    panel: str
    """Curves of one panel share an axis, in every track."""
    label: str = ""
    """Tells the curves of one panel apart."""
    values: Array
    """[T]"""
    band: tuple[Array, Array] | None = None
    """Its lower and upper edge, [T] each."""
    colour: str | None = None
    stepped: bool = False
    dashed: bool = False
    lane: bool = False
    """The values are small categories, 0, 1, 2 and so on. Each such curve is a strip, coloured by value."""
    stacked: bool = False
    """It is a band on those before it in its panel: upwards where it is positive, else downwards."""
    spikes: bool = False
    """Offer to jump to this curve's next spike, and to pause on spikes."""


@dataclass(frozen=True)
class Mark:
    """A step to point out: a line through the curves, a pin on the scrub bar, and a button."""

    step: int
    label: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Track:
    """One episode: a column of the player."""

    title: str
    subtitle: str = ""
    steps: int
    film: PendingFilm | None
    curves: Sequence[Curve] = ()
    first_step: int = 0
    marks: Sequence[Mark] = ()


def player_data(tracks: Sequence[Track]) -> dict[str, Any]:
    content = [track_data(track) for track in tracks[:MOST_TRACKS]]
    # The script starts again only when this changes, so the cursor survives a redraw of the page.
    return {"signature": digest(content), "tracks": content}


def track_data(track: Track) -> dict[str, Any]:
    """Its "film" is null, or has the server's `address`, or a `src` and its `fps`, or an `error`."""
    panels: dict[str, list[dict[str, Any]]] = {}
    for curve in track.curves:
        lines = panels.setdefault(curve.panel, [])
        drawn = {
            "values": _rounded(curve.values),
            "band": curve.band and [_rounded(edge) for edge in curve.band],
            "colour": curve.colour or PALETTE[len(lines) % len(PALETTE)],
        }
        lines.append({name: value for name, value in vars(curve).items() if name != "panel"} | drawn)
    return {
        "title": track.title,
        "subtitle": track.subtitle,
        "steps": track.steps,
        "firstStep": int(track.first_step),
        "marks": [{"step": int(mark.step), "label": mark.label} for mark in track.marks],
        "film": track.film and {"address": f"{FILM_ROUTE}/{track.film.name}"},
        "panels": [{"name": name, "curves": curves} for name, curves in panels.items()],
    }


def _rounded(values: Array) -> list[float | None]:
    numbers = np.asarray(values, dtype=float).tolist()
    return [
        float(f"{number:.5g}" if abs(number) < 1e5 else f"{number:.0f}") if math.isfinite(number) else None
        for number in numbers
    ]
