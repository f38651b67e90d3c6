"""Reading and restoring a simulator's pose, so that a film does not depend on simulating again."""

from typing import Any, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np

from rollscope.episode import Array, Episode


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
