"""The report as a PowerPoint deck: a slide for each pin, with its film inside and its protocol in the notes.

Lengths are in inches, on a slide of 13.33 by 7.5.
"""

import io
import math
import re
import textwrap
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

import pptx
from PIL import Image
from pptx.dml.color import RGBColor
from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.util import Inches, Length, Pt

from rollscope.progress import Progress
from rollscope.report.document import Document, Section, StoredClip, cell_text, numeric_columns, track_caption
from rollscope.report.stills import Stills
from rollscope.views.view import Table
from rollscope.wording import counted

_WIDTH, _HEIGHT, _MARGIN = 40 / 3, 7.5, 0.55
_INK, _FAINT, _ACCENT, _WELL, _PAPER = "1C2230", "656A73", "1F6FC5", "F2F5F9", "FFFFFF"
_TITLE_ONLY = 5
_CHART_PIXELS_PER_INCH = 84
_ROW_HEIGHTS, _SMALLEST_IN_A_TABLE = (0.25, 0.42), 7
# Of the type's size, on average. It allows for a viewer that swaps in a wider font.
_LETTER_WIDTH = 0.55
# XML cannot hold these.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class _Box:
    top: float
    height: float
    left: float = _MARGIN
    width: float = _WIDTH - 2 * _MARGIN

    @property
    def lengths(self) -> tuple[Length, Length, Length, Length]:
        return Inches(self.left), Inches(self.top), Inches(self.width), Inches(self.height)

    def fitting(self, image: bytes) -> "_Box":
        """The largest box of the image's shape, centred in this one."""
        across, down = Image.open(io.BytesIO(image)).size
        scale = min(self.width / across, self.height / down)
        width, height = across * scale, down * scale
        return _Box(
            self.top + (self.height - height) / 2, height, self.left + (self.width - width) / 2, width
        )


def write_powerpoint(document: Document, path: Path, stills: Stills, progress: Progress) -> None:
    deck = pptx.Presentation()
    deck.slide_width, deck.slide_height = Inches(_WIDTH), Inches(_HEIGHT)
    about = deck.core_properties
    about.title = _CONTROL.sub("", document.title)[:255]
    about.author = about.last_modified_by = about.comments = ""
    about.created = about.modified = datetime.now(UTC)

    cover = _slide(deck, document.title, _Box(1.5, 2.0, 1.2, 10.9), 44)
    _text(cover, document.note, _Box(3.7, 2.2, 1.2, 10.9), 22, _FAINT)
    _text(cover, document.byline, _Box(6.3, 0.4, 1.2, 10.9), 14, _ACCENT)
    for done, section in enumerate(document.sections):
        progress(done, len(document.sections))
        _add_section(deck, section, document.new_notes(done), stills)
    if missing := [*document.unreadable, *document.remarks]:
        slide = _slide(deck, "Not included", _Box(0.35, 0.65), 28)
        _text(slide, "\n".join(f"• {remark}" for remark in missing), _Box(1.2, 5.8), 16, _FAINT)
        slide.notes_slide.notes_text_frame.text = _CONTROL.sub("", "\n".join(missing))
    deck.save(str(path))


def _add_section(deck: Any, section: Section, notes: list[str], stills: Stills) -> None:
    slide = _slide(deck, section.title, _Box(0.35, 0.65), 28)
    slide.notes_slide.notes_text_frame.text = _CONTROL.sub("", section.protocol_text())
    caveats = [*section.film_errors, *notes]
    more = f" ({counted(len(caveats) - 1, 'more note')} under this slide.)" if len(caveats) > 1 else ""
    caveat = textwrap.shorten(caveats[0], 190, placeholder="…") + more if caveats else ""
    _text(slide, "\n".join(filter(None, [section.protocol_line, caveat])), _Box(6.78, 0.55), 11, _FAINT)
    if section.kind == "verdict":
        _text(slide, section.headline, _Box(1.6, 2.9), 32, anchor=MSO_ANCHOR.MIDDLE)
        _text(slide, section.note, _Box(4.7, 1.8), 20, _ACCENT)
        return
    top = 1.03
    for text, size, colour in ((section.headline, 18, _INK), (section.note, 16, _ACCENT)):
        if text:
            height = min(3, _lines(text, _Box(0, 0).width, size)) * _line_height(size)
            _text(slide, text, _Box(top, height), size, colour)
            top += height + 0.06
    body = _Box(top + 0.1, 6.58 - top)
    if clip := section.first_film:
        share = 0.0 if not (section.figure or section.table) else 0.62 if len(clip.filmed) == 1 else 0.52
        taken = body.width * share
        _add_film(
            slide, section, clip, stills, replace(body, left=body.left + taken, width=body.width - taken)
        )
        body = replace(body, width=taken - 0.25)
    if section.figure:
        _add_chart(slide, section, stills, body)
    elif section.table:
        _add_table(slide, section.table, body)


def _add_chart(slide: Any, section: Section, stills: Stills, box: _Box) -> None:
    size = (round(side * _CHART_PIXELS_PER_INCH) for side in (box.width, box.height))
    if (image := stills.chart(section, "png", *size)) is None:
        _text(slide, "This chart could not be drawn.", box, 16, _FAINT)
    else:
        slide.shapes.add_picture(io.BytesIO(image), *box.fitting(image).lengths).name = "Chart"


def _add_film(slide: Any, section: Section, clip: StoredClip, stills: Stills, box: _Box) -> None:
    film = stills.film(section, clip, "mp4")
    middle = max(track["steps"] for track in clip.filmed) // 2
    if film is None or (posters := stills.frames(section, film, [middle])) is None:
        _text(slide, "This film could not be exported.", box, 16, _FAINT)
        return
    captions = list(map(track_caption, clip.filmed))
    if len(captions) > 1:
        # Films side by side carry their own captions, which are too small to read beside a chart.
        is_small = section.figure or section.table
        sides = ("Left", "Right") if len(captions) == 2 else range(1, len(captions) + 1)
        captions = [f"{side}: {text}" for side, text in zip(sides, captions, strict=True) if is_small]
    lines = [*captions, "Click to play"]
    room = max(2, len(lines)) * 0.22
    screen = replace(box, height=box.height - room - 0.06).fitting(posters[0])
    movie = slide.shapes.add_movie(str(film), *screen.lengths, io.BytesIO(posters[0]), "video/mp4")
    movie.name = "Film"
    below = replace(box, top=screen.top + screen.height + 0.06, height=room)
    _text(slide, "\n".join(lines), below, 12, _FAINT, align=PP_ALIGN.CENTER)


def _add_table(slide: Any, table: Table, box: _Box) -> None:
    lowest, highest = _ROW_HEIGHTS
    room = int(box.height / lowest) - 1
    texts = [list(table.columns), *([cell_text(cell) for cell in row] for row in table.rows[:room])]
    texts = [[text if len(text) <= 60 else f"{text[:59]}…" for text in row] for row in texts]
    letters = [max(len(row[place]) for row in texts) + 3 for place in range(len(table.columns))]
    per_letter = 72 * box.width / (1.15 * _LETTER_WIDTH)
    # A cell that had to wrap would push the table off the slide.
    letters = letters[: sum(total <= per_letter / _SMALLEST_IN_A_TABLE for total in accumulate(letters))]
    is_cut = len(table.rows) > room or len(letters) < len(table.columns)
    texts = [row[: len(letters)] for row in texts[: room + 1 - is_cut]]
    row_height = min(highest, box.height / (len(texts) + is_cut))
    size = int(min(72 * row_height * 0.55, per_letter / sum(letters)))
    grid = slide.shapes.add_table(
        len(texts), len(letters), *replace(box, height=len(texts) * row_height).lengths
    ).table
    for column, count in zip(grid.columns, letters, strict=True):
        column.width = Inches(box.width * count / sum(letters))
    aligns = [PP_ALIGN.RIGHT if numeric else PP_ALIGN.LEFT for numeric in numeric_columns(table)]
    for number, (row, line) in enumerate(zip(grid.rows, texts, strict=True)):
        for cell, text, align in zip(row.cells, line, aligns, strict=False):
            cell.fill.solid()
            cell.fill.fore_color.rgb = _colour(_PAPER if number % 2 else _WELL)
            cell.vertical_anchor = MSO_ANCHOR.MIDDLE
            cell.margin_left = cell.margin_right = Pt(size / 2)
            cell.margin_top = cell.margin_bottom = 0
            _write(cell.text_frame, text, size, _INK, align, bold=number == 0)
    if is_cut:
        below = replace(box, top=box.top + len(texts) * row_height + 0.06, height=0.3)
        counts = ((len(texts) - 1, len(table.rows), "rows"), (len(letters), len(table.columns), "columns"))
        cut = " and ".join(f"{shown} of {whole:,} {what}" for shown, whole, what in counts if shown < whole)
        _text(slide, f"The first {cut}. The zip export has them all.", below, 12, _FAINT)


def _slide(deck: Any, title: str, box: _Box, size: int) -> Any:
    slide = deck.slides.add_slide(deck.slide_layouts[_TITLE_ONLY])
    shape = slide.shapes.title
    shape.left, shape.top, shape.width, shape.height = box.lengths
    _fill(shape.text_frame, title, box, size, _INK, PP_ALIGN.LEFT, MSO_ANCHOR.BOTTOM, bold=True)
    return slide


def _text(
    slide: Any,
    text: str,
    box: _Box,
    size: int,
    colour: str = _INK,
    *,
    align: PP_ALIGN = PP_ALIGN.LEFT,
    anchor: MSO_ANCHOR = MSO_ANCHOR.TOP,
) -> None:
    if text:
        _fill(slide.shapes.add_textbox(*box.lengths).text_frame, text, box, size, colour, align, anchor)


def _fill(
    frame: Any,
    text: str,
    box: _Box,
    size: int,
    colour: str,
    align: PP_ALIGN,
    anchor: MSO_ANCHOR,
    bold: bool = False,
) -> None:
    """PowerPoint shrinks text to fit only when it is edited, so the size is settled here."""
    while size > 9 and _lines(text, box.width, size) * _line_height(size) > box.height + 0.01:
        size -= 1
    while len(text) > 40 and _lines(text, box.width, size) * _line_height(size) > box.height + 0.01:
        text = f"{text[: int(len(text) * 0.9)]}…"
    frame.word_wrap, frame.vertical_anchor = True, anchor
    frame.margin_left = frame.margin_right = frame.margin_top = frame.margin_bottom = 0
    _write(frame, text, size, colour, align, bold=bold)


def _write(frame: Any, text: str, size: int, colour: str, align: PP_ALIGN, *, bold: bool) -> None:
    frame.text = _CONTROL.sub("", text)
    for paragraph in frame.paragraphs:
        paragraph.alignment = align
        for font in (paragraph.font, *(run.font for run in paragraph.runs)):
            font.size, font.bold, font.color.rgb = Pt(size), bold, _colour(colour)


def _lines(text: str, width: float, size: int) -> int:
    return sum(max(1, math.ceil(len(line) * size * _LETTER_WIDTH / 72 / width)) for line in text.split("\n"))


def _line_height(size: int) -> float:
    return size * 1.22 / 72


def _colour(code: str) -> RGBColor:
    return RGBColor(*bytes.fromhex(code))  # type: ignore[no-untyped-call]
