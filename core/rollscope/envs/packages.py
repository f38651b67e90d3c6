"""The simulator packages that an env id may call for. Importing this is cheap: a scan uses it."""

import importlib.util
import re
import sys
from dataclasses import dataclass
from functools import cache

from rollscope.errors import MissingExtraError, missing_extra


@dataclass(frozen=True, kw_only=True)
class Package:
    module: str
    distribution: str
    ids: str
    """A pattern for the start of the env ids that need it."""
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
MUJOCO = Package(
    module="mujoco",
    distribution="mujoco",
    ids=rf"({_MUJOCO_BODIES})-v\d",
    extra="mujoco",
    registers_envs=False,
)
ATARI = Package(
    module="ale_py",
    distribution="ale-py",
    ids=r"ALE/|\w+(-ram)?(NoFrameskip|Deterministic)-v\d",
    extra="atari",
)
BOX2D = Package(
    module="Box2D",
    distribution="box2d",
    ids=r"(LunarLander|BipedalWalker|CarRacing)(Continuous|Hardcore)?(NoVel)?-v\d",
    extra="box2d",
    registers_envs=False,
)
GFOOTBALL = Package(
    module="gfootball",
    distribution="gfootball",
    ids=r"rollscope/Football3v2-v\d",
    registers_envs=False,
    how_to_install="In the Rollscope folder, run `make football`, and then use build/football/bin/rollscope.",
)
PACKAGES = (
    MUJOCO,
    ATARI,
    BOX2D,
    GFOOTBALL,
    Package(module="mpe2", distribution="mpe2", ids=r"mpe2\.", registers_envs=False),
    Package(module="pettingzoo", distribution="pettingzoo", ids=r"pettingzoo\.", registers_envs=False),
    Package(
        module="minigrid",
        distribution="minigrid",
        ids="(MiniGrid|BabyAI)-",
        extra="minigrid",
        old_names=("gym_minigrid",),
    ),
    Package(
        module="pybullet_envs_gymnasium",
        distribution="pybullet-envs-gymnasium",
        ids=r"\w+BulletEnv-v\d",
        old_names=("pybullet_envs",),
    ),
    Package(
        module="gymnasium_robotics",
        distribution="gymnasium-robotics",
        ids=r"(Fetch(Reach|Push|Slide|PickAndPlace)|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze_(U|Open|Medium|Large))\w*-v\d",
    ),
    Package(
        module="panda_gym", distribution="panda-gym", ids=r"Panda(Reach|Push|Slide|Pick|Stack|Flip)\w*-v\d"
    ),
    Package(
        module="highway_env",
        distribution="highway-env",
        ids=r"(highway|parking|merge|roundabout)(-fast)?-v\d",
    ),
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
