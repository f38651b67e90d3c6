"""Makes the env that an `EnvSpec` describes: first the bare env, then the policy's view of it."""

import importlib
import importlib.metadata
import os
import sys
import warnings
from dataclasses import replace
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator

from rollscope.envs.allowed_wrappers import find_wrapper
from rollscope.envs.atari import is_atari
from rollscope.envs.catalog import OldGymRegistration, find_registration
from rollscope.envs.headless import select_gl_backend
from rollscope.envs.old_api import OldApiEnv, needs_adapter
from rollscope.envs.packages import ATARI, MUJOCO, installed_version, package_for
from rollscope.envs.recorded_wrappers import WRAPPERS_ARGUMENT, registered_wrappers
from rollscope.envs.teams.catalog import episode_length
from rollscope.envs.wrappers import Env
from rollscope.errors import MismatchError, MissingExtraError, RollscopeError, UsageError, describe_error
from rollscope.specs import EnvSpec


def make_env(spec: EnvSpec) -> Env:
    """The env as the policy sees it."""
    env = make_base_env(spec)
    try:
        return wrap_env(env, spec)
    except BaseException:
        env.close()
        raise


def make_base_env(spec: EnvSpec, *, render: bool = False) -> Env:
    """The env with its time limit and none of `spec.wrappers`. Without `render` it needs no GL.

    Create, render and close it on one thread: MuJoCo draws black frames on any other.
    """
    registration = find_registration(spec.id)
    kwargs = {**spec.kwargs, "render_mode": "rgb_array"} if render else dict(spec.kwargs)
    if (length := episode_length(spec)) is not None:
        registration = replace(registration, max_episode_steps=length)
    if WRAPPERS_ARGUMENT in kwargs:
        wrappers = registered_wrappers(spec.id, kwargs.pop(WRAPPERS_ARGUMENT))
        registration = replace(registration, additional_wrappers=wrappers)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if package_for(spec.id) is MUJOCO:
                _import_mujoco()
            env = gym.make(_adapted(registration), disable_env_checker=True, **kwargs)
    except RollscopeError:
        raise
    except (ImportError, gym.error.DependencyNotInstalled) as error:
        raise MissingExtraError(f"{spec.id} needs a package that is not installed: {error}") from error
    except Exception as error:
        advice = "Check its keyword arguments." if spec.kwargs else "Check that it works in Gymnasium."
        raise UsageError(f"{spec.id} could not be made ({describe_error(error)[:400]}). {advice}") from error
    if render and hasattr(env.unwrapped, "mujoco_renderer"):
        try:
            select_gl_backend()
        except MissingExtraError:
            env.close()
            raise
        _draw_cheaply(env.unwrapped)
        if not {"camera_id", "camera_name"} & {*spec.kwargs, *registration.kwargs}:
            _follow_the_body(env.unwrapped)
    return env


def wrap_env(env: Env, spec: EnvSpec) -> Env:
    for wrapper in spec.wrappers:
        make_wrapper = find_wrapper(wrapper.name)
        try:
            env = make_wrapper(env, **wrapper.kwargs)
        except RollscopeError:
            raise
        except Exception as error:
            raise MismatchError(
                f"The wrapper '{wrapper.name}' cannot be put around {spec.id} "
                f"({describe_error(error)[:400]}). Choose the env that the agent was trained on, or "
                "correct the run's config.yml."
            ) from error
    return env


def simulator_versions(spec: EnvSpec) -> dict[str, str]:
    """The versions that an episode depends on, by distribution. Results are cached under them."""
    package = ATARI if is_atari(spec.id) else package_for(spec.id)
    names = ["gymnasium", *([package.distribution] if package else [])]
    return {name: version for name in names if (version := installed_version(name))}


@cache
def _import_mujoco() -> None:
    # MuJoCo loads the library that `MUJOCO_GL` names on import, even if nothing is to be drawn.
    chosen = os.environ.pop("MUJOCO_GL", None)
    try:
        mujoco = importlib.import_module("mujoco")
    finally:
        if chosen is not None:
            os.environ["MUJOCO_GL"] = chosen
    # By default its warnings go to standard output, and to a log file in the working folder.
    mujoco.set_mju_user_warning(_warn_from_mujoco)


def _warn_from_mujoco(message: str) -> None:
    if "deprecated" not in message:  # About Gymnasium's model files, which the user cannot change.
        print(f"MuJoCo: {message}", file=sys.stderr)


def _adapted(registration: Registration) -> Registration:
    entry_point = registration.entry_point
    creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    if isinstance(registration, OldGymRegistration) or needs_adapter(creator):
        return replace(registration, entry_point=partial(_make_old_env, creator))
    return registration


def _make_old_env(creator: Any, /, render_mode: str | None = None, **kwargs: Any) -> Env:
    return OldApiEnv(creator(**kwargs), render_mode)


def _draw_cheaply(env: Any) -> None:
    """Shadows, reflections and multisampling make a software renderer ten times slower."""
    env.model.vis.quality.shadowsize = 0
    env.model.vis.quality.offsamples = 0
    env.model.mat_reflectance[:] = 0


def _follow_the_body(env: Any) -> None:
    """Gymnasium's default camera stands still. A good runner soon leaves the picture, and the floor."""
    mujoco, model = sys.modules["mujoco"], env.model
    camera = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
    if camera < 0:
        return
    env.mujoco_renderer.camera_id = camera
    for floor in np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)):
        # A plane's size only says how much of it to draw; zero is endless. Its tiles keep their size.
        material, half_sides = model.geom_matid[floor], model.geom_size[floor, :2]
        if material >= 0 and half_sides.all() and not model.mat_texuniform[material]:
            model.mat_texrepeat[material] /= half_sides
        half_sides[:] = 0
