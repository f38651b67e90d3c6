"""Lets pygame draw with no display, no sound card and no banner."""

import os
import sys


def prepare_pygame() -> None:
    """Call it before an env imports pygame. The user's own settings are kept."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
