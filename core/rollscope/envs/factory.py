"""Makes the env that an `EnvSpec` describes: first the bare env, then the policy's view of it."""

import importlib
import importlib.metadata
import inspect
import json
import os
import random
import re
import sys
import warnings
from contextlib import closing
from dataclasses import asdict, replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import WrapperSpec as RegisteredWrapper
from gymnasium.envs.registration import load_env_creator

from rollscope import user_code
from rollscope.envs.atari import is_atari
from rollscope.envs.batch import Start
from rollscope.envs.catalog import OldGymRegistration, find_registration, known_env_ids
from rollscope.envs.disturbances import disturbed
from rollscope.envs.packages import ATARI, BOX2D, MUJOCO, installed_version, package_for, select_gl_backend
from rollscope.envs.physics import set_physics, with_constants
from rollscope.envs.spaces import Space, rebuild_space
from rollscope.envs.teams.catalog import episode_length
from rollscope.envs.wrappers import Env, find_wrapper
from rollscope.errors import (
    MismatchError,
    MissingExtraError,
    RollscopeError,
    UsageError,
    describe_error,
    missing_extra,
)
from rollscope.records import from_json
from rollscope.specs import EnvSpec

WRAPPERS_ARGUMENT = "additional_wrappers"
"""Among an env's keyword arguments: a list of `{"entry_point": "module:Class", "kwargs": {...}}`."""
# Those of Gymnasium's that neither open a window nor write a file.
_KNOWN_HOMES = re.compile(
    r"gymnasium\.wrappers\.(atari_preprocessing|common|(stateful|transform)_(action|observation|reward))"
    r"|minigrid\.wrappers"
)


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
    registration = with_constants(find_registration(spec.id), spec)
    kwargs = {**spec.kwargs, **spec.varied("argument"), **({"render_mode": "rgb_array"} if render else {})}
    if (length := episode_length(spec)) is not None:
        registration = replace(registration, max_episode_steps=length)
    if WRAPPERS_ARGUMENT in kwargs:
        wrappers = _recorded_wrappers(spec.id, kwargs.pop(WRAPPERS_ARGUMENT))
        registration = replace(registration, additional_wrappers=wrappers)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if package_for(spec.id) is MUJOCO:
                _import_mujoco()
            env = gym.make(_adapted(registration), disable_env_checker=True, **kwargs)
        set_physics(env, spec)
    except RollscopeError:
        raise
    except (ImportError, gym.error.DependencyNotInstalled) as error:
        raise MissingExtraError(f"{spec.id} needs a package that is not installed: {error}") from error
    except Exception as error:
        advice = "Check its keyword arguments." if spec.kwargs else "Check that it works in Gymnasium."
        if spec.variations:
            advice = f"It was given {', '.join(map(str, spec.variations))}: try other values."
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
    env = disturbed(env, spec)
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
    if isinstance(registration, OldGymRegistration) or _needs_adapter(creator):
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


class EnvView(NamedTuple):
    observations: Space
    actions: Space
    has_action_masks: bool


def spec_as_json(spec: EnvSpec) -> str:
    """A spec cannot be hashed, so caches are keyed by this."""
    try:
        return json.dumps(asdict(spec), sort_keys=True)
    except TypeError as error:
        raise UsageError(
            f"The arguments of {spec.id} must be numbers, text, lists or dicts: {error}."
        ) from error


def view_of(spec: EnvSpec) -> EnvView:
    """Makes the env once per process, and never draws it."""
    return _view_of(spec_as_json(spec))


@lru_cache(maxsize=1024)
def _view_of(key: str) -> EnvView:
    with closing(make_env(from_json(EnvSpec, json.loads(key)))) as env:
        return EnvView(env.observation_space, env.action_space, env.has_wrapper_attr("action_masks"))


def envs_worth_trying(*, continuous: bool) -> list[str]:
    """Gymnasium's and the user's envs. Atari and MiniGrid have hundreds, with the same few spaces."""
    packages = (None, BOX2D, MUJOCO) if continuous else (None, BOX2D)
    return [
        name
        for name in known_env_ids()
        if package_for(name) in packages
        and not str(find_registration(name).entry_point).startswith(("ale_py", "minigrid"))
    ]


def _recorded_wrappers(env_id: str, recorded: Any) -> tuple[RegisteredWrapper, ...]:
    """Part of the env itself, as in a Minari dataset: unlike a policy's, they change what is stored."""
    try:
        return tuple(_registered(env_id, str(one["entry_point"]), one["kwargs"]) for one in recorded)
    except (KeyError, TypeError) as error:
        raise UsageError(
            f"The {WRAPPERS_ARGUMENT} of {env_id} must be a list of mappings with entry_point and kwargs."
        ) from error


def _registered(env_id: str, entry_point: str, kwargs: dict[str, Any] | None) -> RegisteredWrapper:
    module, _, name = entry_point.partition(":")
    wrapper: Any
    if _KNOWN_HOMES.fullmatch(module):
        try:
            wrapper = getattr(importlib.import_module(module), name, None)
        except ImportError as error:
            raise missing_extra(name, "minigrid") from error
    else:
        wrapper = user_code.resolve(entry_point)
    is_wrapper = isinstance(wrapper, type) and issubclass(wrapper, gym.Wrapper)
    # A wrapper that does not record its arguments can only be made again if it takes none.
    if not is_wrapper or (kwargs is None and len(inspect.signature(wrapper).parameters) > 1):
        raise UsageError(
            f"{env_id} was recorded inside {entry_point[:200]}, which cannot be made again from the record. "
            "Register the wrapped env under a new name in a module of your own, and give --import and --env."
        )
    return RegisteredWrapper(name=name, entry_point=entry_point, kwargs=dict(kwargs or {}))


class OldApiEnv(gym.Env[Any, Any]):
    """Runs an env written for either of `gym`'s APIs under Gymnasium's, whichever version is installed.

    Shimmy has one adapter for each and needs `gym` itself, so it would have to be told which applies.
    """

    def __init__(self, env: Any, render_mode: str | None = None) -> None:
        self.old_env = env
        self.observation_space = rebuild_space(env.observation_space, _read_live_space)
        self.action_space = rebuild_space(env.action_space, _read_live_space)
        self.render_mode = render_mode
        old = getattr(env, "metadata", {})
        frame_rate = old.get("render_fps") or old.get("video.frames_per_second") or 30
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": frame_rate}
        if hasattr(env, "action_masks"):
            self.action_masks = env.action_masks

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        if seed is not None:
            # Many such envs draw their start state from the global generators.
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
        if "seed" in inspect.signature(getattr(self.old_env, "unwrapped", self.old_env).reset).parameters:
            result = self.old_env.reset(seed=seed)
        else:
            if seed is not None and hasattr(self.old_env, "seed"):
                self.old_env.seed(seed)
            result = self.old_env.reset()
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if has_info else (result, {})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, *ends, info = self.old_env.step(action)
        if len(ends) == 1:
            truncated = bool(ends[0] and info.get("TimeLimit.truncated", False))
            ends = [ends[0] and not truncated, truncated]
        return observation, float(reward), bool(ends[0]), bool(ends[1]), info

    def render(self) -> Any:
        if "mode" in inspect.signature(self.old_env.render).parameters:
            return self.old_env.render(mode="rgb_array")
        self.old_env.render_mode = "rgb_array"
        return self.old_env.render()

    def close(self) -> None:
        if hasattr(self.old_env, "close"):
            self.old_env.close()


def _needs_adapter(creator: object) -> bool:
    """Whether a class is not a Gymnasium env, or is one in name only."""
    if not (isinstance(creator, type) and issubclass(creator, gym.Env)):
        return isinstance(creator, type)
    parameters = inspect.signature(creator.reset).parameters
    return "seed" not in parameters and all(one.kind is not one.VAR_KEYWORD for one in parameters.values())


def _read_live_space(space: object) -> tuple[str, dict[str, Any]]:
    return type(space).__name__, vars(space)
