"""A chart or a film as the files of a figure."""

import io
import runpy
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from rollscope.errors import UsageError
from rollscope.formats.tables import to_csv
from rollscope.outputs import utf8
from rollscope.report.document import Section
from rollscope.report.figures.lettering import Lettering
from rollscope.report.figures.paragraph import paragraph_and_notes
from rollscope.report.figures.script import drawing_of
from rollscope.report.figures.strip import strip_figure
from rollscope.report.options import FigureOptions
from rollscope.report.results import FigureFiles
from rollscope.specs import Json

# Matplotlib's settings belong to the whole process, and the dashboard draws on many threads.
_DRAWING = threading.Lock()
_PAGE_HEIGHT = 9


def figure_files(section: Section, stem: str, formats: Sequence[str], options: FigureOptions) -> FigureFiles:
    """The other files have two suffixes, so that none takes the name of a user's own script or table."""
    with _own_settings():
        if section.figure:
            figure, others, notes = _chart(section.figure, f"{stem}.{formats[0]}", stem, options)
        else:
            (figure, notes), others = _strip(section, options), {}
        files = {f"{stem}.{kind}": _saved(figure, kind) for kind in dict.fromkeys(formats)} | others
    if section.figure and section.table and section.table.rows:
        files[f"{stem}.table.csv"] = utf8(to_csv(section.table.columns, section.table.rows))
    if section.protocol:
        files[f"{stem}.protocol.txt"] = utf8(paragraph_and_notes(section) + "\n")
    if (height := figure.get_figheight()) > _PAGE_HEIGHT:
        notes.append(f"At {height:.1f} inches it is taller than a page. Give a larger width, or show less.")
    return FigureFiles(files=files, notes=notes)


@contextmanager
def _own_settings() -> Iterator[None]:
    with _DRAWING, mpl.rc_context(), warnings.catch_warnings():
        # The figure's own notes name these letters.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        mpl.rcdefaults()
        yield


def _chart(
    chart: Json, name: str, stem: str, options: FigureOptions
) -> tuple[Figure, dict[str, bytes], list[str]]:
    points, script = f"{stem}.points.csv", f"{stem}.redraw.py"
    drawing = drawing_of(chart, options, points, name)
    files = {points: utf8(drawing.points), script: utf8(drawing.script)}
    with tempfile.TemporaryDirectory() as folder:
        for own, content in files.items():
            (Path(folder) / own).write_bytes(content)
        return runpy.run_path(str(Path(folder) / script))["figure"], files, drawing.notes


def _strip(section: Section, options: FigureOptions) -> tuple[Figure, list[str]]:
    if section.first_film is None:
        raise UsageError(" ".join(section.film_errors) or "These episodes have no film to take frames from.")
    tracks = section.first_film.filmed
    lettering = Lettering.of(options, "".join(track["title"] + track["subtitle"] for track in tracks))
    mpl.rcParams.update(lettering.settings)
    return strip_figure(tracks, options, lettering), [*section.film_errors, *lettering.notes]


def _saved(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()
