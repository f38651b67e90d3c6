"""Writes a report in the format that its file's suffix names. The file is replaced whole or not at all."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from rollscope.errors import UsageError, missing_extra
from rollscope.files import atomic_write
from rollscope.progress import Progress
from rollscope.report.browser import find_browser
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


def check_target(path: Path) -> None:
    """Refuse a bad name or place before any work is done."""
    if os.path.isdir(path):  # noqa: PTH112  These never raise.
        raise UsageError(f"{path} is a folder. Name the file, such as {path / 'report.html'}.")
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"{path} does not name a report format. End it in {', '.join(FORMATS)}.")
    folder = next(parent for parent in path.parents if os.path.lexists(parent))
    if not os.path.isdir(folder):  # noqa: PTH112
        raise _unwritable(path, f"{folder} is not a folder")
    if not all(os.access(place, os.W_OK) for place in (folder, path) if os.path.exists(place)):  # noqa: PTH110
        raise _unwritable(path, "Permission denied")


def export(document: Document, path: Path, progress: Progress) -> list[str]:
    """Gives a message for each chart or film that could not be drawn. The rest is written."""
    suffix = path.suffix.lower()
    check_format(suffix, charts=any(section.figure for section in document.sections))
    try:
        with atomic_write(path) as temporary:
            if suffix == ".html":
                temporary.write_bytes(standalone_html(document).encode(errors="replace"))
                return []
            from rollscope.report.stills import Stills

            with Stills() as stills:
                _writer(suffix)(document, temporary, stills, progress)
                return list(dict.fromkeys(stills.problems))
    except OSError as error:
        raise _unwritable(path, error.strerror or str(error)) from error


def _writer(suffix: str) -> Callable[[Document, Path, "Stills", Progress], None]:
    if suffix == ".pptx":
        from rollscope.report.powerpoint import write_powerpoint

        return write_powerpoint
    from rollscope.report.archive import write_archive
    from rollscope.report.pdf import write_pdf

    return write_pdf if suffix == ".pdf" else write_archive


def _unwritable(path: Path, cause: str) -> UsageError:
    return UsageError(f"{path} cannot be written ({cause}). Choose another place.")
