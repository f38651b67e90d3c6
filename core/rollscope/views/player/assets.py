"""The player's script and styles. The files in js/ share one scope, and are joined here in order."""

import json
from functools import cache
from importlib.resources import files

_PARTS = ("elements", "stream", "screen", "panel", "player")


@cache
def player_style() -> str:
    return files("rollscope.views.player").joinpath("player.css").read_text(encoding="utf-8")


@cache
def component_script() -> str:
    """The module that Streamlit mounts."""
    return _joined(*_PARTS, "in_streamlit")


@cache
def player_script() -> str:
    """A plain script, styles included, that defines `RollscopePlayer.mount(parent, data, options)`.

    `mount` returns the function that unmounts. Its options are `theme`, "light" or "dark" (by default
    the colours follow the surrounding text), `fill` to take the parent's height, and `panels`,
    how many panels of curves are open at first.
    """
    return f"(() => {{\nconst STYLE = {json.dumps(player_style())};\n{_joined(*_PARTS, 'standalone')}}})();"


def _joined(*names: str) -> str:
    folder = files("rollscope.views.player").joinpath("js")
    return "\n".join(folder.joinpath(f"{name}.js").read_text(encoding="utf-8") for name in names)
