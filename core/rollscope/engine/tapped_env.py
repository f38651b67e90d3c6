"""An env as a policy sees it, with the true reward, observation and pose read beneath its wrappers."""

import zlib
from typing import Any, Protocol, SupportsFloat, runtime_checkable

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rollscope.env_info import Numbers, numbers_in, over_repeats
from rollscope.envs.factory import make_base_env, wrap_env
from rollscope.episode import Array, Episode
from rollscope.specs import EnvSpec

_LARGEST_KEPT_OBSERVATION = 2048


class _Tap(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.unread_reward = 0.0
        self.unread_numbers: list[Numbers] = []
        self.observation: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.unread_reward, self.unread_numbers = 0.0, []
        self.observation, info = self.env.reset(seed=seed, options=options)
        return self.observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self.observation = result[0]
        self.unread_reward += float(result[1])
        self.unread_numbers.append(numbers_in(result[4]))
        return result


class TappedEnv:
    """The wrapped env, and what the engine reads from it."""

    def __init__(self, spec: EnvSpec, *, render: bool = False) -> None:
        self._tap = _Tap(make_base_env(spec, render=render))
        self.env = wrap_env(self._tap, spec)
        self._bare_space = self._tap.observation_space
        self._discrete = isinstance(self.env.action_space, spaces.Discrete)
        self.has_vector_observations = _is_small_vector(self._bare_space)
        self.bare = self.env.unwrapped
        self.last_action: Any = None
        self.numbers: Numbers = {}
        """Of the last step's `info`."""
        self._as_made = dict(vars(self.bare))

    def renew(self) -> None:
        """Put the bare env's attributes back as they were made, which is quicker than making another.

        That is enough for an unwrapped env that builds its world anew at each reset, as MiniGrid does.
        """
        vars(self.bare).clear()
        vars(self.bare).update(self._as_made)
        self.last_action = None

    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        # A copy, because some envs change the action in place.
        self.last_action = int(action) if self._discrete else action.copy()
        observation, _, terminated, truncated, info = self.env.step(self.last_action)
        reward, self._tap.unread_reward = self._tap.unread_reward, 0.0
        inner, self._tap.unread_numbers = self._tap.unread_numbers, []
        self.numbers = inner[0] if self.env is self._tap else over_repeats(numbers_in(info), inner)
        return observation, reward, terminated, truncated, info

    @property
    def bare_observation(self) -> Any:
        return self._tap.observation

    def vector_observation(self) -> Array:
        if type(self._bare_space) is spaces.Box:
            return np.array(self._tap.observation, dtype=np.float32).reshape(-1)
        return np.array(spaces.flatten(self._bare_space, self._tap.observation), dtype=np.float32)

    def checksum(self) -> int:
        """Of the bare observation."""
        return _checksum(self._tap.observation, 0)

    def legal_actions(self) -> Array | None:
        if not self.env.has_wrapper_attr("action_masks"):
            return None
        return np.asarray(self.env.get_wrapper_attr("action_masks")(), dtype=bool).reshape(-1)

    def frame(self) -> Array:
        return np.asarray(self._tap.render())

    @property
    def steps_per_second(self) -> float:
        return float(self._tap.metadata.get("render_fps") or 30)


def _checksum(observation: Any, total: int) -> int:
    if isinstance(observation, dict | tuple | list):
        for part in observation.values() if isinstance(observation, dict) else observation:
            total = _checksum(part, total)
        return total
    array = np.asarray(observation)
    return zlib.crc32(repr(observation).encode() if array.dtype.hasobject else array.tobytes(), total)


def _is_small_vector(space: spaces.Space[Any]) -> bool:
    try:
        return bool(space.is_np_flattenable) and spaces.flatdim(space) <= _LARGEST_KEPT_OBSERVATION
    except NotImplementedError:
        return False


@runtime_checkable
class Posable(Protocol):
    """An env that can be filmed from stored poses. `poser_of` adapts Gymnasium's MuJoCo envs to it."""

    def get_pose(self) -> Array:
        """A flat vector of fixed length that holds everything that is drawn."""

    def set_pose(self, pose: Array) -> None: ...


@runtime_checkable
class DrawsEpisodes(Protocol):
    """For envs whose film shows more than the present state: a trail, or a policy's subgoal."""

    def draw_episode(self, episode: Episode, step: int) -> Array:
        """uint8 [height, width, 3] of `episode.poses[step]`, for step in 0..T."""


class _MujocoPose:
    def __init__(self, env: Any) -> None:
        self._env = env

    def get_pose(self) -> Array:
        data = self._env.data
        return np.concatenate([data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()])

    def set_pose(self, pose: Array) -> None:
        data = self._env.data
        joints, positions, rotations = np.split(pose, np.cumsum([data.qpos.size, data.mocap_pos.size]))
        data.mocap_pos[:] = positions.reshape(-1, 3)
        data.mocap_quat[:] = rotations.reshape(-1, 4)
        self._env.set_state(joints, np.zeros_like(data.qvel))


def poser_of(env: gym.Env[Any, Any]) -> Posable | None:
    bare = env.unwrapped
    if isinstance(bare, Posable):
        return bare
    # Checked by shape, not by class: importing MujocoEnv needs the optional simulator.
    if hasattr(getattr(bare, "data", None), "mocap_pos") and hasattr(bare, "set_state"):
        return _MujocoPose(bare)
    return None
