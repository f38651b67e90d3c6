"""Lets MuJoCo and pygame draw without a display."""

import os
import subprocess
import sys
from functools import cache

from rollscope.errors import MissingExtraError

_PROBE_SECONDS = 60
_PROBE = """
import mujoco
model = mujoco.MjModel.from_xml_string(
    "<mujoco><worldbody><light pos='0 0 3'/><geom size='1'/></worldbody></mujoco>"
)
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
with mujoco.Renderer(model, 32, 32) as renderer:
    renderer.update_scene(data)
    raise SystemExit(0 if renderer.render().any() else 1)
"""


def select_gl_backend() -> None:
    """Set `MUJOCO_GL` to a back end that draws. A working choice of the user's own is kept.

    Raises:
        MissingExtraError: with the install command, if none does.
    """
    if sys.platform != "linux":  # macOS and Windows always have a window system.
        return
    chosen = os.environ.get("MUJOCO_GL", "").lower()
    desktop = "glfw" if os.environ.get("DISPLAY") else ""
    for backend in (chosen, "egl", "osmesa", desktop):
        if backend in ("egl", "osmesa", "glfw") and _draws(backend):
            os.environ.update(_variables(backend))
            return
    raise MissingExtraError(
        "Filming MuJoCo needs EGL or OSMesa, and neither works here. Scores are not affected. "
        "On Debian or Ubuntu, run: sudo apt install libosmesa6"
    )


def _variables(backend: str) -> dict[str, str]:
    return {"MUJOCO_GL": backend, "PYOPENGL_PLATFORM": "glx" if backend == "glfw" else backend}


@cache
def _draws(backend: str) -> bool:
    """Tried in a child, because a broken driver aborts the process and a failed import cannot be undone."""
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE],
            env={**os.environ, **_variables(backend)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return False
    return probe.returncode == 0


def prepare_pygame() -> None:
    """Call it before an env imports pygame. The user's own settings are kept."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
