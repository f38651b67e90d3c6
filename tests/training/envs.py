"""Envs that steer a training run from outside. Workers get this module through `--import`."""

import time

import gymnasium as gym
import numpy as np

HELD_AT = 40


class Steady(gym.Env):
    """Pays its action, in episodes of four steps."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self):
        self.steps, self.first_seed = 0, None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.first_seed = seed if self.first_seed is None else self.first_seed
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), self.pay(action), self.steps % 4 == 0, False, {}

    def pay(self, action):
        return float(action)


class Held(Steady):
    """Never gets past one step, unless the run was resumed, which gives it a large seed."""

    def pay(self, action):
        if self.steps == HELD_AT and self.first_seed < 1000:
            time.sleep(600)
        return float(action)


class Poisoned(Steady):
    def pay(self, action):
        return np.nan if self.first_seed == 1 and self.steps > HELD_AT else float(action)


for env in (Steady, Held, Poisoned):
    if f"Train{env.__name__}-v0" not in gym.registry:
        gym.register(f"Train{env.__name__}-v0", env)
