"""Puts a spec's varied physics into one env. Nothing here reaches another env, even in the same process."""

import importlib.util
from dataclasses import replace
from functools import lru_cache
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration

from rollscope.specs import EnvSpec


def simulator_of(env: gym.Env[Any, Any]) -> Any:
    """The object that holds the physics: beneath every wrapper, and inside the adapter of an old env."""
    inner = getattr(env.unwrapped, "old_env", env.unwrapped)
    return getattr(inner, "unwrapped", inner)


def is_mujoco(simulator: Any) -> bool:
    return type(getattr(simulator, "model", None)).__module__.startswith("mujoco.")


def with_constants(registration: Registration, spec: EnvSpec) -> Registration:
    """Box2D's envs read module constants at every step, so such an env comes from a copy of its module."""
    if not (constants := spec.varied("constant")):
        return registration
    module, _, name = str(registration.entry_point).partition(":")
    return replace(registration, entry_point=getattr(_copy_of(module, tuple(constants.items())), name))


@lru_cache(maxsize=64)
def _copy_of(module: str, constants: tuple[tuple[str, Any], ...]) -> ModuleType:
    found = importlib.util.find_spec(module)
    assert found is not None and found.loader is not None
    copy = importlib.util.module_from_spec(found)
    found.loader.exec_module(copy)
    vars(copy).update(constants)
    return copy


def set_physics(env: gym.Env[Any, Any], spec: EnvSpec) -> None:
    """Once, between making the env and its first reset."""
    simulator = simulator_of(env)
    for name, value in spec.varied("attribute").items():
        was = getattr(simulator, name)
        setattr(simulator, name, np.array(value, was.dtype) if isinstance(was, np.ndarray) else value)
    for name, value in spec.varied("model").items():
        if is_mujoco(simulator):
            _set_in_mujoco(simulator, name, value)
        else:
            simulator.world.gravity = (0, value)


def _set_in_mujoco(simulator: Any, name: str, value: float) -> None:
    import mujoco

    model = simulator.model
    match name:
        case "gravity":
            model.opt.gravity[2] = -value
        case "friction":
            model.geom_friction[:] *= value
            model.pair_friction[:] *= value
        case "motor_strength":
            # A servo's gear also scales the position that it aims for, so its gains are scaled instead.
            is_servo = model.actuator_biastype != 0
            model.actuator_gear[~is_servo] *= value
            for part in (model.actuator_gainprm, model.actuator_biasprm, model.actuator_forcerange):
                part[is_servo] *= value
        case "mass":
            model.body_mass[:] *= value
        case "inertia":
            model.body_inertia[:] *= value
            # The solver's weights and the masses of subtrees were worked out when the model was compiled.
            mujoco.mj_setConst(model, mujoco.MjData(model))
