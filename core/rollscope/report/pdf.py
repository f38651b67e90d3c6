"""The report as a PDF: vector charts, a strip of frames for each film, and every protocol in full."""

import base64
from pathlib import Path

import numpy as np

from rollscope.progress import Progress
from rollscope.report.document import Document, Section, track_caption
from rollscope.report.html import render
from rollscope.report.stills import Stills
from rollscope.specs import Json

_CHART_WIDTH = 900
_FRAMES = 5


def write_pdf(document: Document, path: Path, stills: Stills, progress: Progress) -> None:
    pictures = []
    for done, section in enumerate(document.sections):
        progress(done, len(document.sections) + 1)
        chart = section.figure and stills.chart(section, "svg", _CHART_WIDTH)
        tracks = section.first_film.filmed if section.first_film else []
        strips = [strip for track in tracks if (strip := _strip(section, track, stills))]
        pictures.append({"chart": chart and _address(chart, "image/svg+xml"), "strips": strips})
    page = stills.folder / "report.html"
    page.write_text(render("printed.html", document=document, pictures=pictures), encoding="utf-8")
    path.write_bytes(stills.renderer.pdf(page))


def _strip(section: Section, track: Json, stills: Stills) -> Json | None:
    steps = sorted({round(step) for step in np.linspace(0, track["steps"], _FRAMES)})
    if (frames := stills.frames(section, track["film"]["file"], steps)) is None:
        return None
    addresses = [_address(frame, "image/jpeg") for frame in frames]
    return {"caption": track_caption(track), "frames": dict(zip(steps, addresses, strict=True))}


def _address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
