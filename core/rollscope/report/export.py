"""Writes a report in the format that its file's suffix names."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.errors import UsageError, missing_extra
from rollscope.media.browser import find_browser
from rollscope.outputs import utf8
from rollscope.progress import Progress
from rollscope.report.document import Document
from rollscope.report.html import standalone_html

if TYPE_CHECKING:
    from rollscope.report.stills import Stills

FORMATS = {".html": "HTML", ".pptx": "PowerPoint", ".pdf": "PDF", ".zip": "Zip"}


def check_format(suffix: str, *, charts: bool = True) -> None:
    """
    Raises:
        MissingExtraError: if this machine lacks what the format needs.
    """
    if suffix == ".pptx" and find_spec("pptx") is None:
        raise missing_extra("A PowerPoint report", "report")
    if suffix == ".pdf" or (charts and suffix != ".html"):
        find_browser(f"A {FORMATS[suffix].replace('Zip', 'zip')} report")


def check_name(path: Path) -> None:
    if os.path.isdir(path):  # noqa: PTH112  This one never raises.
        raise UsageError(f"{path} is a folder. Name the file, such as {path / 'report.html'}.")
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"{path} does not name a report format. End it in {', '.join(FORMATS)}.")


def export(document: Document, path: Path, progress: Progress) -> list[str]:
    """Gives a message for each chart or film that could not be drawn. The rest is written."""
    suffix = path.suffix.lower()
    check_format(suffix, charts=any(section.figure for section in document.sections))
    if suffix == ".html":
        path.write_bytes(utf8(standalone_html(document)))
        return []
    from rollscope.report.stills import Stills

    with Stills() as stills:
        _writer(suffix)(document, path, stills, progress)
        return list(dict.fromkeys(stills.problems))


def _writer(suffix: str) -> Callable[[Document, Path, "Stills", Progress], None]:
    if suffix == ".pptx":
        from rollscope.report.powerpoint import write_powerpoint

        return write_powerpoint
    from rollscope.report.archive import write_archive
    from rollscope.report.pdf import write_pdf

    return write_pdf if suffix == ".pdf" else write_archive
