"""Where the browser is that draws charts as images and prints PDFs."""

import os
from importlib.util import find_spec
from pathlib import Path

from rollscope.errors import MissingExtraError, missing_extra


def find_browser(purpose: str = "A PDF or PowerPoint report") -> Path:
    """The Chrome, Chromium or Edge that `BROWSER_PATH` names, or else one that is installed.

    Raises:
        MissingExtraError: if Kaleido is not installed, or there is no browser for it to drive.
    """
    if find_spec("kaleido") is None:
        raise missing_extra(purpose, "report")
    if named := os.environ.get("BROWSER_PATH"):
        if not (Path(named).is_file() and os.access(named, os.X_OK)):
            raise MissingExtraError(
                f"{purpose} needs a browser, and BROWSER_PATH names {named}, which is not a program. "
                "Set it to the path of Chrome or Chromium, or unset it."
            )
        return Path(named)
    from choreographer.browsers import Chromium

    if (found := Chromium.find_browser(skip_local=False)) is None:
        raise MissingExtraError(
            f"{purpose} needs Chrome, Chromium or Edge, and none was found; an HTML report needs none. "
            "Install one (on Debian: apt install chromium), or set BROWSER_PATH to it."
        )
    return Path(found)
