"""The simulator packages that an env id may call for, and how they draw without a display.

Importing this is cheap: a scan uses it.
"""

import importlib.util
import os
import re
import subprocess
import sys
from dataclasses import KW_ONLY, dataclass
from functools import cache

from rollscope.errors import MissingExtraError, missing_extra


@dataclass(frozen=True)
class Package:
    module: str
    distribution: str
    ids: str
    """A pattern for the start of the env ids that need it."""
    _: KW_ONLY
    extra: str | None = None
    """Rollscope's extra that installs it."""
    registers_envs: bool = True
    old_names: tuple[str, ...] = ()
    how_to_install: str | None = None
    """Where pip alone will not do."""

    @property
    def installed(self) -> bool:
        return _is_installed(self.module)

    @property
    def always_listed(self) -> bool:
        return self.extra is not None

    def missing(self, env_id: str) -> MissingExtraError:
        if self.extra:
            return missing_extra(env_id, self.extra)
        return MissingExtraError(
            f"{env_id} needs the package {self.distribution}, which is not installed. "
            + (self.how_to_install or f"Run: pip install {self.distribution}")
        )


_MUJOCO_BODIES = (
    "Ant|HalfCheetah|Hopper|Humanoid|HumanoidStandup|InvertedDoublePendulum|InvertedPendulum|Pusher|Reacher|"
    "Swimmer|Walker2d"
)
MUJOCO = Package("mujoco", "mujoco", rf"({_MUJOCO_BODIES})-v\d", extra="mujoco", registers_envs=False)
ATARI = Package("ale_py", "ale-py", r"ALE/|\w+(-ram)?(NoFrameskip|Deterministic)-v\d", extra="atari")
BOX2D = Package(
    "Box2D",
    "box2d",
    r"(LunarLander|BipedalWalker|CarRacing)(Continuous|Hardcore)?(NoVel)?-v\d",
    extra="box2d",
    registers_envs=False,
)
GFOOTBALL = Package(
    "gfootball",
    "gfootball",
    r"rollscope/Football3v2-v\d",
    registers_envs=False,
    how_to_install="In the Rollscope folder, run `make football`, and then use build/football/bin/rollscope.",
)
PACKAGES = (
    MUJOCO,
    ATARI,
    BOX2D,
    GFOOTBALL,
    Package("mpe2", "mpe2", r"mpe2\.", registers_envs=False),
    Package("pettingzoo", "pettingzoo", r"pettingzoo\.", registers_envs=False),
    Package("minigrid", "minigrid", "(MiniGrid|BabyAI)-", extra="minigrid", old_names=("gym_minigrid",)),
    Package(
        "pybullet_envs_gymnasium",
        "pybullet-envs-gymnasium",
        r"\w+BulletEnv-v\d",
        old_names=("pybullet_envs",),
    ),
    Package(
        "gymnasium_robotics",
        "gymnasium-robotics",
        r"(Fetch(Reach|Push|Slide|PickAndPlace)|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze_(U|Open|Medium|Large))\w*-v\d",
    ),
    Package("panda_gym", "panda-gym", r"Panda(Reach|Push|Slide|Pick|Stack|Flip)\w*-v\d"),
    Package("highway_env", "highway-env", r"(highway|parking|merge|roundabout)(-fast)?-v\d"),
)


@cache
def package_for(env_id: str) -> Package | None:
    name = env_id.rpartition(":")[2]
    return next((package for package in PACKAGES if re.match(package.ids, name)), None)


@cache
def installed_version(distribution: str) -> str | None:
    """None if it is missing, or installed under another name, as box2d-py is."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(distribution)
    except (PackageNotFoundError, ValueError):
        return None


@cache
def _is_installed(module: str) -> bool:
    return sys.modules.get(module) is not None or importlib.util.find_spec(module) is not None


def entry_point_home(entry_point: object) -> str:
    """A `module:name` as it is, or else the module of a class or function. Empty if there is none."""
    return entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", None) or ""


_GL_PROBE_SECONDS = 60
_GL_PROBE = """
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
            [sys.executable, "-P", "-c", _GL_PROBE],
            env={**os.environ, **_variables(backend)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GL_PROBE_SECONDS,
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
