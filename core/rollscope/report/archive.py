"""The report as a zip of files for a paper: a folder for each pin."""

import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rollscope.formats.tables import to_csv
from rollscope.progress import Progress
from rollscope.report.document import Document, Section
from rollscope.report.figures.files import figure_files
from rollscope.report.options import FigureOptions
from rollscope.report.results import file_stem
from rollscope.report.stills import Stills


def write_archive(document: Document, path: Path, stills: Stills, progress: Progress) -> None:
    contents = []
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, section in enumerate(document.sections, start=1):
            progress(number - 1, len(document.sections))
            folder = f"{number:02}-{file_stem(section.title)}"
            contents.append(f"{folder}\n    {section.headline or section.title}")
            for name, content in _files(section, stills):
                if content is not None:
                    archive.writestr(f"{folder}/{name}", content)
        missing = [f"Not included: {remark}" for remark in (*document.unreadable, *document.remarks)]
        blocks = [document.title, document.byline, document.note, *contents, *missing]
        archive.writestr("README.txt", "\n\n".join(filter(None, blocks)) + "\n")


def _files(section: Section, stills: Stills) -> Iterator[tuple[str, bytes | str | None]]:
    yield "protocol.txt", section.protocol_text()
    draw = partial(figure_files, section, "chart", ("pdf", "svg", "png"), FigureOptions(width="text"))
    files = drawn.files if section.figure and (drawn := stills.tried(section, "chart", draw)) else {}
    yield from ((name, content) for name, content in files.items() if name != "chart.table.csv")
    if section.table and section.table.rows:
        yield "data.csv", to_csv(section.table.columns, section.table.rows)
    else:
        yield "data.csv", files.get("chart.points.csv")
    for number, clip in enumerate((clip for clip in section.clips if clip.filmed), start=1):
        # A GIF is tens of times larger than its MP4, so each pin gets one.
        for suffix in ("mp4", "gif") if number == 1 else ("mp4",):
            film = stills.film(section, clip, suffix)
            yield f"film-{number}-{file_stem(clip.label)}.{suffix}", film.read_bytes() if film else None
