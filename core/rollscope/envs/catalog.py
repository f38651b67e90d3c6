"""Which envs exist: Gymnasium's, those of a few known packages, Rollscope's own and the user's."""

import contextlib
import difflib
import importlib
import re
import sys
from dataclasses import dataclass
from functools import cache, partial

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as Registration

from rollscope import user_code
from rollscope.envs.packages import PACKAGES, Package, entry_point_home, package_for, prepare_pygame
from rollscope.envs.stand_in import STAND_IN, StandIn
from rollscope.envs.teams import catalog as teams
from rollscope.envs.teams.foreign import is_parallel_env, parallel_env_names
from rollscope.envs.teams.joint_envs import ParallelTeamEnv
from rollscope.errors import UsageError
from rollscope.specs import EnvSpec

# Their keyword arguments name a module to import, and those can come from a run's config.
_BRIDGES = re.compile(r"GymV\d+Environment")


def find_registration(env_id: str) -> Registration:
    """The registration of a current id, or one made for `module:Class` in a trusted module.

    Raises:
        UsageError: for an unknown id, with the nearest known one.
        MissingExtraError: if the id belongs to a package that is not installed.
    """
    if (found := lookup(env_id)) is not None:
        return found
    if (package := package_for(env_id)) is not None and not package.installed:
        raise package.missing(env_id)
    known = known_env_ids()
    by_lower_case = {name.lower(): name for name in (*known, *teams.team_env_names())}
    versions = [name for name in known if name.lower().rpartition("-v")[0] == env_id.lower()]
    close = difflib.get_close_matches(env_id.lower()[:200], by_lower_case, n=1, cutoff=0.6)
    nearest = versions[-1:] or [by_lower_case[name] for name in close]
    suggestion = f"Did you mean {nearest[0]}? " if nearest else ""
    raise UsageError(
        f"There is no env called '{env_id[:200]}'. {suggestion}"
        "For an env of your own, name the module that registers it with --import."
    )


def time_limit(spec: EnvSpec) -> int | None:
    """The step at which the env is cut short, where that is known without making it."""
    usual = teams.episode_length(spec) or find_registration(spec.id).max_episode_steps
    limit: int | None = spec.kwargs.get("max_episode_steps", usual)
    return limit


def lookup(env_id: str) -> Registration | None:
    prepare_pygame()
    if is_parallel_env(env_id):
        return Registration(id=env_id, entry_point=partial(ParallelTeamEnv, env_id))
    if env_id == STAND_IN:
        return Registration(id=env_id, entry_point=StandIn, order_enforce=False)
    module, _, name = env_id.rpartition(":")
    if module:
        return _lookup_in_module(module, name)
    if _BRIDGES.match(name):
        return None
    if name not in gym.registry:
        _register_own_envs()
    if name not in gym.registry:
        package = package_for(name)
        for candidate in [package] if package else [p for p in PACKAGES if p.always_listed]:
            _register(candidate)
    return gym.registry.get(name) or _old_gym_registrations().get(name)


def known_env_ids() -> list[str]:
    """Every id that can be made here, retired ones left out."""
    prepare_pygame()
    _register_own_envs()
    for package in PACKAGES:
        if package.always_listed:
            _register(package)
    registrations = {**_old_gym_registrations(), **gym.registry}
    usable = [name for name, registration in registrations.items() if is_usable(registration)]
    return sorted([*usable, *parallel_env_names()])


def is_usable(registration: Registration) -> bool:
    home = entry_point_home(registration.entry_point)
    # Gymnasium keeps retired ids registered as functions that raise; phys2d and tabular need JAX.
    if re.match(r"gymnasium\.envs($|\.phys2d|\.tabular)", home) or registration.id == "Pusher-v4":
        return False
    if ":MujocoPy" in home:  # Gymnasium-Robotics keeps its ids for the abandoned mujoco-py.
        return False
    package = package_for(registration.id)
    return package is None or package.installed or not home.startswith("gymnasium.")


def _lookup_in_module(module: str, name: str) -> Registration | None:
    if package := next((p for p in PACKAGES if module.partition(".")[0] in (p.module, *p.old_names)), None):
        _register(package)
        return lookup(name)
    if not user_code.is_trusted(module):
        raise UsageError(
            f"The env {module}:{name} would import '{module}'. If you trust it, start with: --import {module}"
        )
    if (registered := lookup(name)) is not None or not name.isidentifier():
        return registered
    return Registration(id=name, entry_point=user_code.resolve(f"{module}:{name}"))


@cache
def _register_own_envs() -> None:
    importlib.import_module("rollscope.envs.registration")


@cache
def _register(package: Package) -> None:
    if package.installed and package.registers_envs:
        # Banners must not end up in a command's JSON.
        with contextlib.redirect_stdout(sys.stderr):
            module = importlib.import_module(package.module)
        if package.module == "ale_py":
            module.ALEInterface.setLoggerMode(module.LoggerMode.Error)


def _old_gym_registrations() -> dict[str, Registration]:
    """What the user's modules registered with `gym`. Rollscope never imports `gym` itself."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    found: dict[str, Registration] = {}
    for name, old in getattr(registry, "env_specs", registry).items():
        if not entry_point_home(old.entry_point).startswith("gym."):
            kwargs = getattr(old, "kwargs", None) or getattr(old, "_kwargs", {})
            found[name] = OldGymRegistration(
                id=name, entry_point=old.entry_point, kwargs=kwargs, max_episode_steps=old.max_episode_steps
            )
    return found


@dataclass
class OldGymRegistration(Registration):
    """Marks an env that is written for `gym`, whether its entry point is a class or a function."""
