import os
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from rollscope.envs import packages
from rollscope.envs.catalog import known_env_ids
from rollscope.envs.factory import OldApiEnv, make_base_env, simulator_versions, wrap_env
from rollscope.envs.resolve import resolve_env
from rollscope.errors import MismatchError, MissingExtraError, UsageError
from rollscope.specs import EnvSpec, WrapperSpec
from tests.own_code import own_module  # noqa: F401


def make(env_id, kwargs=(), render=False):
    spec, _ = resolve_env(env_id, dict(kwargs))
    return closing(wrap_env(make_base_env(spec, render=render), spec))


@pytest.mark.parametrize(
    ("retired", "current", "shape"),
    [
        ("Pendulum-v0", "Pendulum-v1", (3,)),
        ("LunarLander-v2", "LunarLander-v3", (8,)),
        ("BipedalWalker-v2", "BipedalWalker-v3", (24,)),
        ("Hopper-v2", "Hopper-v4", (11,)),
        ("Ant-v3", "Ant-v4", (111,)),
        ("Humanoid-v3", "Humanoid-v4", (376,)),
        ("Pusher-v2", "Pusher-v5", (23,)),
        ("Acrobot-v0", "Acrobot-v1", (6,)),
        ("Pong-ramDeterministic-v4", "PongNoFrameskip-v4", (128,)),
    ],
)
def test_retired_ids_run_on_their_successor_with_a_note(retired, current, shape):
    spec, notes = resolve_env(retired)
    assert spec.id == current and retired in notes[0] and current in notes[0]
    assert current in known_env_ids() and retired not in known_env_ids()
    with make(retired) as env:
        assert env.reset(seed=0)[0].shape == env.observation_space.shape == shape


@pytest.mark.parametrize("env_id", ["Ant-v3", "Humanoid-v3"])
@pytest.mark.parametrize("real", [False, True])
def test_contact_forces_are_zero_unless_asked_for(env_id, real):
    with make(env_id, {"use_contact_forces": real}) as env:
        env.reset(seed=0)
        forces = [env.step(np.zeros(env.action_space.shape))[0][-84:] for _ in range(30)]
    assert np.any(forces) == real


def test_an_id_that_needs_mujoco_py_runs_on_the_next_that_does_not(monkeypatch):
    for env_id, entry_point in (("Arm-v1", "robots:MujocoPyArmEnv"), ("Arm-v4", "robots:MujocoArmEnv")):
        monkeypatch.setitem(gym.registry, env_id, gym.envs.registration.EnvSpec(env_id, entry_point))
    spec, notes = resolve_env("Arm-v1")
    assert spec.id == "Arm-v4" and "may behave differently" in notes[0]


def test_rl_zoos_envs_without_velocity():
    with make("CartPoleNoVel-v1") as env:
        assert (env.reset(seed=0)[0] != 0).tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("env_id", "kwargs", "complaint"),
    [
        ("Cartpole", {}, "Did you mean CartPole-v1"),
        ("Pendlum-v1", {}, "Did you mean Pendulum-v1"),
        ("CartPole-v9", {}, "no env called"),
        ("", {}, "no env called"),
        ("this:Thing-v0", {}, "--import this"),
        ("Pendulum-v1", {"gravity": 1}, "gravity.*keyword arguments"),
    ],
)
def test_bad_requests(env_id, kwargs, complaint):
    with pytest.raises(UsageError, match=complaint):
        make(env_id, kwargs)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("env_id", "extra"), [("Hopper-v3", "mujoco"), ("LunarLander-v2", "box2d"), ("ALE/Nothing-v5", "atari")]
)
def test_a_missing_simulator_gives_the_install_command(env_id, extra, monkeypatch):
    monkeypatch.setattr(packages, "_is_installed", lambda module: False)
    with pytest.raises(MissingExtraError, match=rf"pip install \"\.\[{extra}\]\""):
        resolve_env(env_id)


def test_a_wrapper_that_does_not_fit_is_named():
    spec = EnvSpec(id="CartPole-v1", wrappers=(WrapperSpec(name="frame_stack", kwargs={"n_stack": 10**9}),))
    with pytest.raises(MismatchError, match="frame_stack"):
        wrap_env(make_base_env(spec), spec)


def test_simulator_versions():
    assert list(simulator_versions(EnvSpec(id="Hopper-v4"))) == ["gymnasium", "mujoco"]
    assert list(simulator_versions(EnvSpec(id="Pong-v4"))) == ["gymnasium", "ale-py"]


@pytest.mark.parametrize("env_id", ["CartPole-v1", "BipedalWalker-v3", "MiniGrid-Empty-5x5-v0", "Hopper-v4"])
def test_envs_draw_without_a_display_and_print_nothing(env_id, capfd):
    with make(env_id, render=True) as env:
        env.reset(seed=0)
        assert env.render().std() > 5
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("env_id", ["HalfCheetah-v4", "Hopper-v4"])
def test_the_camera_and_the_floor_keep_up_with_a_runner(env_id):
    with make(env_id, render=True) as env:
        env.reset(seed=0)
        start, body = env.render(), env.unwrapped
        body.data.qpos[0] += 400
        body.set_state(body.data.qpos, body.data.qvel)
        env.render()  # The floor is centred on where the camera last was.
        far = env.render()

    def share_of_body(frame):
        return (frame[..., 0] > frame[..., 2] + 40.0).mean()

    assert share_of_body(far) == pytest.approx(share_of_body(start), rel=0.1) and share_of_body(far) > 0.005
    assert far[-60:].std() > 50


def test_without_gl_mujoco_still_scores_and_a_film_gives_the_install_command():
    script = """
from rollscope.envs import factory, packages
packages._draws = lambda backend: False
spec = factory.EnvSpec(id="Hopper-v4")
factory.make_base_env(spec).reset()
print("scored", flush=True)
factory.make_base_env(spec, render=True)
"""
    broken = {**os.environ, "MUJOCO_GL": "no-such-back-end"}
    done = subprocess.run([sys.executable, "-c", script], env=broken, capture_output=True, text=True)
    assert done.stdout == "scored\n" and "sudo apt install libosmesa6" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere there is always a window system.")
def test_a_back_end_that_does_not_draw_is_replaced(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "egl")
    monkeypatch.setenv("PYOPENGL_PLATFORM", "egl")
    monkeypatch.setattr(packages, "_draws", lambda backend: backend == "osmesa")
    packages.select_gl_backend()
    assert os.environ["MUJOCO_GL"] == os.environ["PYOPENGL_PLATFORM"] == "osmesa"


OLD_API = """
    import gymnasium
    import numpy as np

    class Discrete:
        def __init__(self, n):
            self.n = n

    class Corridor:
        observation_space, action_space = Discrete(1000), Discrete(2)

        def __init__(self, length=3):
            self.length = length

        def reset(self):
            self.steps = 0
            return np.random.randint(1000)

        def step(self, action):
            self.steps += 1
            return 0, 1, self.steps == self.length, {"TimeLimit.truncated": action == 1}

        def render(self, mode="human"):
            return np.zeros((2, 2, 3), np.uint8) if mode == "rgb_array" else None

    gymnasium.register("Corridor-v0", entry_point=Corridor)
"""


@pytest.mark.parametrize("env_id", ["Corridor-v0", "{}:Corridor-v0", "{}:Corridor", "OldCorridor-v0"])
def test_an_env_with_the_old_api(env_id, own_module, monkeypatch):  # noqa: F811
    name = own_module(OLD_API)
    old = SimpleNamespace(entry_point=f"{name}:Corridor", kwargs={"length": 9}, max_episode_steps=None)
    monkeypatch.setitem(
        sys.modules, "gym.envs.registration", SimpleNamespace(registry={"OldCorridor-v0": old})
    )
    with make(env_id.format(name), {"length": 2}, render=True) as env:
        assert env.reset(seed=1)[0] == env.reset(seed=1)[0] != env.reset(seed=2)[0]
        assert [env.step(0)[1:4] for _ in range(2)] == [(1, False, False), (1, True, False)]
        env.reset()
        assert [env.step(1)[1:4] for _ in range(2)] == [(1, False, False), (1, False, True)]
        assert env.render().shape == (2, 2, 3) and env.action_space.n == 2


def test_the_seed_reaches_an_env_beneath_an_old_gym_wrapper():
    inner = gym.make("CartPole-v1").unwrapped
    wrapper = SimpleNamespace(
        unwrapped=inner,
        observation_space=inner.observation_space,
        action_space=inner.action_space,
        reset=lambda **kwargs: inner.reset(**kwargs),
    )
    assert OldApiEnv(wrapper).reset(seed=3)[0].tolist() == inner.reset(seed=3)[0].tolist()
