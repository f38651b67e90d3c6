"""Envs whose answers are known. Workers get this module through `--import`."""

import os
import time

import gymnasium as gym
import numpy as np


class Count(gym.Env):
    """Observes its step count and pays 1 + the action. An episode lasts `length + seed % spread` steps."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, length=3, spread=1, render_mode=None):
        self.action_space = gym.spaces.Discrete(2)
        self.length, self.spread, self.render_mode = length, spread, render_mode
        # Reused on purpose: the engine must copy what it keeps.
        self.observation = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.observation[0] = seed, 0
        return self.observation, {}

    def step(self, action):
        self.observation[0] += 1
        done = bool(self.observation[0] >= self.length + self.seed % self.spread)
        return self.observation, 1.0 + action, done, False, {"is_success": done}

    def render(self):
        return np.full((16, 24, 3), 40 * (1 + int(self.observation[0]) % 6), np.uint8)


class Unseeded(Count):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.default_rng().random(), *rest


class Blind(Count):
    def render(self):
        raise RuntimeError("no screen")


class Slow(Count):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


class Faulty(Count):
    """Goes wrong in the episode with seed 2."""

    def __init__(self, fault, **options):
        super().__init__(**options)
        self.fault = fault

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.seed == 2:
            if self.fault == "raise":
                raise ValueError("out of fuel")
            if self.fault == "crash":
                os.abort()
            if self.fault == "hang":
                time.sleep(600)
            if self.fault == "nan":
                reward = float("nan")
            os.write(1, b"chatter from the simulator\n")
        return observation, reward, *rest


class ClipReward(gym.RewardWrapper):
    def reward(self, reward):
        return min(reward, 0.5)


for name, env in {
    "Count": Count,
    "Unseeded": Unseeded,
    "Blind": Blind,
    "Slow": Slow,
    "Faulty": Faulty,
}.items():
    if f"Tiny{name}-v0" not in gym.registry:
        gym.register(f"Tiny{name}-v0", env)
