import sys
from contextlib import closing

import numpy as np
import pytest

from rollscope.envs.hierarchy.full_env import FullEnv
from rollscope.envs.packages import select_gl_backend
from rollscope.errors import MissingExtraError


def ant_pose():
    env = FullEnv("ant", "maze")
    env.reset(seed=0)
    return env.get_pose()


def blue_pixels(frame):
    red, green, blue = frame[:480].astype(int).transpose(2, 0, 1)
    return np.argwhere((red < 30) & (blue > 80) & (blue > green))


def test_the_ant_is_drawn_from_above_without_mujoco(monkeypatch):
    pose = ant_pose()
    monkeypatch.setitem(sys.modules, "mujoco", None)
    env = FullEnv("ant", "maze", render_mode="rgb_array")
    with pytest.raises(MissingExtraError, match="mujoco"):
        env.reset(seed=0)
    env.set_pose(pose)
    expected = np.array([21 - pose[1], pose[0] + 5]) * 480 / 26
    assert blue_pixels(env.render()).mean(axis=0) == pytest.approx(expected, abs=3)


def test_the_3d_camera_follows_the_ant():
    try:
        select_gl_backend()
    except MissingExtraError as error:
        pytest.skip(str(error))
    pose = ant_pose()
    pose[:2] = (16, 8)
    with closing(FullEnv("ant", "maze", render_mode="rgb_array", camera="3d")) as env:
        env.set_pose(pose)
        assert blue_pixels(env.render()).mean(axis=0) == pytest.approx([240, 240], abs=20)
