"""Reading and restoring a simulator's pose, so that a film does not depend on simulating again."""

from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.protocol import Posable
from rollscope.episode import Array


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
