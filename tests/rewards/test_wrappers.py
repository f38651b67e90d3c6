import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.env_util import make_vec_env

from rollscope.rewards.models.reward import Reward, callable_reward
from rollscope.rewards.options import Shaping
from rollscope.rewards.wrappers import LearnedReward, RewardShaper, VectorLearnedReward
from rollscope.training.single_agent import VecLearnedReward

PLAIN = Shaping(normalise="none", clip=None)
DIGITS = callable_reward(lambda state, action, after: 10 * state[0] + after[0])


class CountToThree(gym.Env):
    observation_space = action_space = gym.spaces.Box(-9, 9, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1), {}

    def step(self, action):
        self.count += 1
        return np.full(1, float(self.count)), 1.0, self.count == 3, False, {}


def test_clipping_comes_before_the_control_cost_and_the_true_reward_is_kept():
    env = LearnedReward(CountToThree(), DIGITS, Shaping(normalise="none", clip=15, control_cost=0.5))
    env.reset()
    steps = [env.step(np.array([2.0])) for _ in range(3)]
    assert [step[1] for step in steps] == [-1, 10, 13]
    assert steps[2][4] == {"true_reward": 1, "predicted_reward": 23}


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (AutoresetMode.NEXT_STEP, [1, 12, 23, 0, 1]),
        (AutoresetMode.SAME_STEP, [1, 12, 23, 1, 12]),
        (AutoresetMode.DISABLED, [1, 12, 23, 1, 12]),
    ],
)
def test_no_transition_spans_two_episodes(mode, expected):
    env = VectorLearnedReward(SyncVectorEnv([CountToThree] * 2, autoreset_mode=mode), DIGITS, PLAIN)
    env.reset()
    paid = []
    for _ in expected:
        _, rewards, ended, _, _ = env.step(np.zeros((2, 1)))
        paid.append(rewards[1])
        if mode is AutoresetMode.DISABLED and ended.any():
            env.reset(options={"reset_mask": ended})
    assert paid == expected


def test_training_is_paid_the_learned_reward_and_logs_both_returns(tmp_path):
    env = VecLearnedReward(make_vec_env(CountToThree, 1), DIGITS, PLAIN, tmp_path)
    env.reset()
    assert [env.step(np.zeros((1, 1)))[1][0] for _ in range(6)] == [1, 12, 23] * 2
    env.close()
    assert (tmp_path / "learned_reward.csv").read_text().splitlines()[2:] == ["3,3,36,3", "6,3,36,3"]


@pytest.mark.parametrize(("normalise", "offset"), [("standardise", 0), ("scale", 1)])
def test_every_member_counts_equally_whatever_its_scale(normalise, offset):
    heads = np.array([[1000.0, 0, 0], [0, 0.1, 0]])
    reward = Reward(
        name="",
        features=lambda steps: steps.states,
        head=heads.mean(0),
        uncertainty="ensemble",
        sample_heads=heads,
    )
    shaper = RewardShaper(reward, Shaping(normalise=normalise), gym.spaces.Box(-9, 9, (2,)))
    states = np.tile([[0.0, 0], [0, 2], [2, 0], [2, 2]], (100, 1))
    assert shaper(states, np.zeros(400, int), states)[0][:4] == pytest.approx(
        np.array([-1, 0, 0, 1]) + offset, abs=1e-2
    )


class StayOrLeave(gym.Env):
    """Action 1 ends the episode, which otherwise lasts ten steps."""

    observation_space, action_space = gym.spaces.Box(0, 10, (1,), np.float64), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1), {}

    def step(self, action):
        self.count += 1
        return np.full(1, float(self.count)), 0.0, action == 1 or self.count == 10, False, {}


@pytest.mark.parametrize(
    ("shaping", "best"),
    [(None, "stay"), (Shaping(normalise="standardise"), "leave")],
    ids=["default", "centred"],
)
def test_the_default_normalisation_keeps_the_best_policy(shaping, best):
    # Staying earns 10 × 1 and leaving earns 3. Less their mean of 13/11, that is -1.8 against +1.8.
    env = LearnedReward(StayOrLeave(), callable_reward(lambda state, action, after: 1 + 2 * action), shaping)
    returns = {}
    for name, action in [("stay", 0), ("leave", 1)] * 20:
        env.reset()
        returns[name], ended = 0, False
        while not ended:
            _, paid, ended, _, _ = env.step(action)
            returns[name] += paid
    assert max(returns, key=returns.get) == best
