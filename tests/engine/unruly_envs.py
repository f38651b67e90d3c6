"""Envs that do not keep to themselves. Each draws what it pays, so a film shows which episode it is."""

import random

import gymnasium as gym
import numpy as np


class Tidy(gym.Env):
    """Ten steps, each of which pays `self.pay`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.zeros = 0
        self.shade = self.pay = self.begin(seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        self.zeros += action == 0
        return np.full(1, self.steps, np.float32), float(self.reward()), self.steps == 10, False, {}

    def begin(self, seed):
        return int(self.np_random.integers(10))

    def reward(self):
        return self.pay

    def render(self):
        return np.full((16, 16, 3), 20 + 20 * (self.shade % 10), np.uint8)


WORLD = {"clock": 0, "level": 0, "made": 0, "wins": 0}


class SharedSimulator(Tidy):
    def begin(self, seed):
        WORLD["clock"] = 0
        return 0

    def reward(self):
        WORLD["clock"] += 1
        return WORLD["clock"]


class NextLevel(Tidy):
    level = -1

    def begin(self, seed):
        self.level += 1
        return self.level % 10


class NextLevelOfModule(Tidy):
    def begin(self, seed):
        WORLD["level"] += 1
        return WORLD["level"]


class NextScenery(NextLevel):
    """Only its frames tell its levels apart."""

    def reward(self):
        return 1


class Numbered(Tidy):
    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        WORLD["made"] += 1
        self.number = WORLD["made"]

    def begin(self, seed):
        return self.number


class LateCurriculum(Tidy):
    resets = 0

    def begin(self, seed):
        self.resets += 1
        return self.resets // 90


class EarnedCurriculum(Tidy):
    """Moves on after ten zeros in a row, which no random probe plays, and not before the seed is 6."""

    wins = 0

    def begin(self, seed):
        self.counts = seed >= 6
        return self.wins

    def reward(self):
        if self.zeros == 10 and self.counts:
            self.win()
        return self.pay

    def win(self):
        self.wins += 1


class EarnedCurriculumOfModule(EarnedCurriculum):
    def begin(self, seed):
        super().begin(seed)
        return WORLD["wins"]

    def win(self):
        WORLD["wins"] += 1


class SeedsNumpy(Tidy):
    def begin(self, seed):
        np.random.seed(seed)  # noqa: NPY002
        return 0

    def reward(self):
        return np.random.random()  # noqa: NPY002


class SeedsRandomOnce(Tidy):
    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        random.seed(4)

    def begin(self, seed):
        return random.randrange(10)


class SeedsTorch(Tidy):
    def begin(self, seed):
        import torch

        torch.manual_seed(seed)
        return 0

    def reward(self):
        import torch

        return torch.rand(())


class NeverSeeded(Tidy):
    def begin(self, seed):
        return np.random.randint(10)  # noqa: NPY002


class Bonus(gym.Wrapper):
    """Cuts each episode one step shorter than the last."""

    most = 11

    def reset(self, **options):
        self.most = self.left = (self.most - 2) % 10 + 1
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.left -= 1
        return observation, reward, terminated, truncated or not self.left, info


def shortened():
    return Bonus(Tidy())
