"""Faulty sensors and pushes. They lie beneath the policy's wrappers and above what is stored.

Each draws from `default_rng([seed, tag])`, so it moves neither the env's luck nor the policy's.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rollscope.envs.batch import SIGNALS, Start, Step
from rollscope.envs.physics import is_mujoco, simulator_of
from rollscope.episode import Array
from rollscope.specs import EnvSpec

ACTION_STREAM, _NOISE_STREAM, _DROPOUT_STREAM, _PUSH_STREAM = 11, 12, 13, 14
FIRST_PUSH, PUSH_EVERY = 25, 50


def disturbed(env: gym.Env[Any, Any], spec: EnvSpec) -> gym.Env[Any, Any]:
    if push := spec.varied("push"):
        env = Pushes(env, push["push"])
    return FaultySensors(env, faults) if (faults := spec.varied("sensor")) else env


def sensor_boxes(space: gym.Space[Any]) -> Iterator[spaces.Box]:
    """The parts that faults reach, in the order in which sensors are numbered."""
    if isinstance(space, spaces.Box):
        yield space
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from sensor_boxes(part)


class FaultySensors(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], faults: Mapping[str, Any]) -> None:
        super().__init__(env)
        self._faults = dict(faults)
        self._start(0)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:  # Atari's wrappers reset again within an episode.
            self._start(seed)
        return self._sensed(observation, self.observation_space, [0]), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._sensed(observation, self.observation_space, [0]), reward, terminated, truncated, info

    def _start(self, seed: int) -> None:
        self._noise = np.random.default_rng([seed, _NOISE_STREAM])
        self._dropout = np.random.default_rng([seed, _DROPOUT_STREAM])
        self._stuck_at: Any = None

    def _sensed(self, observation: Any, space: gym.Space[Any], passed: list[int]) -> Any:
        """`passed` holds the count of the sensors in earlier parts."""
        if isinstance(space, spaces.Dict):
            return {
                **observation,
                **{key: self._sensed(observation[key], space[key], passed) for key in space},
            }
        if isinstance(space, spaces.Tuple):
            return tuple(self._sensed(*part, passed) for part in zip(observation, space, strict=True))
        if not isinstance(space, spaces.Box):
            return observation
        true = np.asarray(observation)
        readings = self._read(true.ravel(), passed[0]).reshape(true.shape)
        passed[0] += true.size
        if space.dtype is not None and space.dtype.kind != "f":
            return np.clip(np.rint(readings), space.low, space.high).astype(true.dtype)
        return readings.astype(true.dtype if true.dtype.kind == "f" else space.dtype)

    def _read(self, true: Array, first: int) -> Array:
        faults, readings = self._faults, true.astype(float)
        if noise := faults.get("observation_noise"):
            readings += self._noise.normal(0, noise, true.size)
        if 0 <= (place := faults.get("stuck_sensor", -1) - first) < true.size:
            readings[place] = self._stuck_at = readings[place] if self._stuck_at is None else self._stuck_at
        if 0 <= (place := faults.get("dropped_sensor", -1) - first) < true.size:
            readings[place] = 0
        if chance := faults.get("observation_dropout"):
            readings[self._dropout.random(true.size) < chance] = 0
        return readings


class Pushed(NamedTuple):
    what: str
    """The speed that a push changes, with its unit."""
    usual: float
    """The hardest push of a default sweep."""
    place: int = 0
    """In the state of a classic-control env."""


_PUSHED = {
    "classic_control.cartpole": Pushed("the cart's speed, in m/s", 2.0, 1),
    "classic_control.pendulum": Pushed("the pendulum's spin, in rad/s", 4.0, 1),
    "classic_control.acrobot": Pushed("the first joint's spin, in rad/s", 4.0, 2),
    "classic_control.mountain_car": Pushed("the car's speed, in track units a step", 0.04, 1),
    "classic_control.continuous_mountain_car": Pushed("the car's speed, in track units a step", 0.04, 1),
    "box2d.lunar_lander": Pushed("the lander's sideways speed, in m/s", 4.0),
    "box2d.bipedal_walker": Pushed("the hull's forward speed, in m/s", 8.0),
}
_FREE_JOINT, _SLIDE_JOINT = 0, 2


def gymnasium_module(simulator: Any) -> str:
    """Such as `box2d.lunar_lander`, for one of Gymnasium's envs or a subclass. Otherwise empty."""
    homes = (kind.__module__.partition("gymnasium.envs.") for kind in type(simulator).__mro__)
    return next((module for before, _, module in homes if module and not before), "")


def pushed_part(simulator: Any) -> Pushed | None:
    """None where we do not know what there is to push."""
    if not is_mujoco(simulator):
        return _PUSHED.get(gymnasium_module(simulator))
    if not simulator.model.njnt:
        return None
    words = {
        _FREE_JOINT: "the body's speed over the ground, in m/s",
        _SLIDE_JOINT: "the first slider's speed, in m/s",
    }
    return Pushed(words.get(simulator.model.jnt_type[0], "the first joint's spin, in rad/s"), 2.0)


class Pushes(gym.Wrapper[Any, Any, Any, Any]):
    """Adds `size` to a speed, one way or the other at random, before some steps."""

    def __init__(self, env: gym.Env[Any, Any], size: float) -> None:
        super().__init__(env)
        self._size = size
        self._steps, self._rng = 0, np.random.default_rng(0)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        self._steps = 0
        if seed is not None:
            self._rng = np.random.default_rng([seed, _PUSH_STREAM])
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        push = self._push() if self._steps % PUSH_EVERY == FIRST_PUSH else 0.0
        self._steps += 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        signals = {**info.get(SIGNALS, {}), "push": np.float32(push)}
        return observation, reward, terminated, truncated, {**info, SIGNALS: signals}

    def _push(self) -> float:
        simulator, draw = simulator_of(self.env), self._rng.random()
        push = self._size if draw < 0.5 else -self._size
        if is_mujoco(simulator):
            if simulator.model.jnt_type[0] == _FREE_JOINT:
                heading = 2 * np.pi * draw
                simulator.data.qvel[:2] += self._size * np.array([np.cos(heading), np.sin(heading)])
                return self._size
            simulator.data.qvel[0] += push
        elif (module := gymnasium_module(simulator)).startswith("box2d"):
            body = simulator.lander if module.endswith("lander") else simulator.hull
            body.linearVelocity = (body.linearVelocity.x + push, body.linearVelocity.y)
        else:
            # A copy, because an env may have handed its state out as the observation.
            simulator.state = np.array(simulator.state)
            simulator.state[_PUSHED[module].place] += push
        return push
