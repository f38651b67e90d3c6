"""The formats that a report can be written in, and what each needs."""

import os
from importlib.util import find_spec
from pathlib import Path

from rollscope.errors import UsageError, missing_extra
from rollscope.media.browser import find_browser

FORMATS = {".html": "HTML", ".pptx": "PowerPoint", ".pdf": "PDF", ".zip": "Zip"}


def check_format(suffix: str, *, charts: bool = True) -> None:
    """Raises `MissingExtraError` if this machine lacks what the format needs."""
    if suffix == ".pptx" and find_spec("pptx") is None:
        raise missing_extra("A PowerPoint report", "report")
    if suffix == ".pdf" or (charts and suffix != ".html"):
        find_browser(f"A {FORMATS[suffix].replace('Zip', 'zip')} report")


def check_name(path: Path) -> None:
    if os.path.isdir(path):  # noqa: PTH112  This one never raises.
        raise UsageError(f"{path} is a folder. Name the file, such as {path / 'report.html'}.")
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"{path} does not name a report format. End it in {', '.join(FORMATS)}.")
