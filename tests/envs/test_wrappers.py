"""Against Stable-Baselines3's own wrappers, and by hand."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from rollscope.envs import wrappers
from rollscope.envs.atari import baselines_atari
from rollscope.envs.factory import make_base_env, wrap_env
from rollscope.envs.resolve import resolve_env


class Counter(gym.Env):
    observation_space = action_space = gym.spaces.Box(-99, 99, (1,))

    def reset(self, seed=None, options=None):
        self.count = np.ones(1, np.float32)
        return self.count, {}

    def step(self, action):
        self.count += 1  # In place, as careless envs do.
        return self.count, 1.0, self.count[0] == 6, False, {"is_success": self.count[0] != 3}


@pytest.mark.parametrize(
    ("game", "pipeline"), [("Breakout", "sb3"), ("Seaquest", "sb3"), ("Breakout", "baselines")]
)
def test_a_whole_unclipped_game_with_the_frames_that_training_saw(game, pipeline):
    env_id = f"{game}NoFrameskip-v4"
    spec = resolve_env(env_id)[0] if pipeline == "sb3" else baselines_atari(env_id)
    env = wrap_env(make_base_env(spec), spec)
    stock = VecFrameStack(
        make_atari_env(env_id, wrapper_kwargs={"terminal_on_life_loss": pipeline == "sb3"}), 4
    )
    stock.seed(3)
    theirs, ours = stock.reset()[0], env.reset(seed=3)[0]
    assert ours.shape == (84, 84, 4) and not ours[..., :3].any()
    score, rng, terminated = 0.0, np.random.default_rng(0), False
    while not terminated:
        np.testing.assert_array_equal(ours, theirs)
        action = rng.integers(env.action_space.n)
        ours, reward, terminated, _, _ = env.step(action)
        (theirs,), _, _, (info,) = stock.step([action])
        score += reward
    assert score == info["episode"]["r"] >= (20 if game == "Seaquest" else 0)
    assert env.unwrapped.ale.lives() == 0


def test_time_feature_equals_sb3_contribs():
    ours, theirs = (
        wrapper(gym.make("Pendulum-v1")) for wrapper in (wrappers.TimeFeature, TimeFeatureWrapper)
    )
    for _ in range(2):
        np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
        for _ in range(3):
            np.testing.assert_array_equal(ours.step([1.0])[0], theirs.step([1.0])[0])
    assert ours.observation_space == theirs.observation_space


@pytest.mark.parametrize(
    ("wrapper", "expected"),
    [
        (lambda env: wrappers.FrameStack(env, 2), [[0, 1], [1, 2], [2, 3]]),
        (lambda env: wrappers.History(env, 2), [[0, 1, 0, 0], [1, 2, 0, 7], [2, 3, 7, 8]]),
        (lambda env: wrappers.FrameSkip(env, 3), [[1], [4], [6]]),
    ],
)
def test_memory_by_hand(wrapper, expected):
    env = wrapper(Counter())
    for _ in range(2):
        seen = [env.reset()[0].tolist()] + [env.step(np.float32([action]))[0].tolist() for action in (7, 8)]
        assert seen == expected


def test_success_must_be_consecutive():
    env = wrappers.StopOnSuccess(Counter(), n_successes=2)
    env.reset()
    assert [env.step(0)[3] for _ in range(4)] == [False, False, False, True]
